"""The callbacks of `caffe train`. Caffe's log has the lines of each, in the order of this file."""

from collections import deque
from dataclasses import replace
from pathlib import Path

from trainer.caffe.commands.glog import format_outputs, log_glog
from trainer.caffe.proto.net_pb2 import Solver
from trainer.caffe.solver.evaluation import build_evaluation
from trainer.caffe.solver.model import SolverModel
from trainer.caffe.solver.snapshots import write_snapshot
from trainer.data.datasets import Arrays
from trainer.engines import Engine
from trainer.tasks.base import Task
from trainer.training.callbacks.base import Callback, TrainingEvent
from trainer.training.loop import run_evaluation


class LossWindow:
    """The most recent `size` losses, whose mean Caffe logs. `size` is the `average_loss`."""

    def __init__(self, size: int) -> None:
        self._losses: deque[float] = deque(maxlen=size)

    def add_loss(self, loss: float) -> None:
        self._losses.append(loss)

    @property
    def mean(self) -> float:
        return sum(self._losses) / len(self._losses)


class IterationLogger(Callback):
    """Logs the loss, the training net's outputs and the learning rate every `display` steps."""

    def __init__(self, model: SolverModel, loss_window: LossWindow, start_step: int) -> None:
        self._net, self._loss_window = model.train_net, loss_window
        self._interval = model.recipe.solver.display
        self._last_event_seconds = 0.0
        self._last_logged_iteration, self._last_logged_seconds = start_step - 1, 0.0

    def on_steps_end(self, event: TrainingEvent) -> None:
        step_count = len(event.train_outputs["loss"])
        duration = event.train_seconds - self._last_event_seconds
        for index, iteration in enumerate(range(event.step - step_count, event.step)):
            self._loss_window.add_loss(float(event.train_outputs["loss"][index]))
            if self._interval > 0 and iteration % self._interval == 0:
                # One event covers many steps, so each line is backdated to when its step ran.
                seconds = self._last_event_seconds + duration * (index + 1) / step_count
                outputs = {name: rows[index] for name, rows in event.train_outputs.items()}
                self._log_iteration(iteration, outputs, seconds, event.train_seconds - seconds)
        self._last_event_seconds = event.train_seconds

    def _log_iteration(
        self, iteration: int, outputs: Arrays, train_seconds: float, seconds_ago: float
    ) -> None:
        step_count = iteration - self._last_logged_iteration
        elapsed = train_seconds - self._last_logged_seconds
        self._last_logged_iteration, self._last_logged_seconds = iteration, train_seconds
        speed = f"{step_count / elapsed:g} iter/s, {elapsed:g}s/{self._interval} iters"
        loss = self._loss_window.mean
        log_glog(f"Iteration {iteration} ({speed}), loss = {loss:g}", seconds_ago=seconds_ago)
        for index, line in enumerate(format_outputs(self._net, outputs)):
            log_glog(f"    Train net output #{index}: {line}", seconds_ago=seconds_ago)
        log_glog(
            f"Iteration {iteration}, lr = {outputs['rate']:g}", "sgd_solver.cpp:0", seconds_ago
        )


class SnapshotWriter(Callback):
    """Writes `{prefix}_iter_N.caffemodel` and `.solverstate` when the loop has a checkpoint.

    Attributes:
        latest_solverstate: The last solverstate that it wrote, if any.
    """

    def __init__(self, model: SolverModel, prefix: str) -> None:
        self._model, self._prefix = model, prefix
        self.latest_solverstate: Path | None = None

    def on_steps_end(self, event: TrainingEvent) -> None:
        solver = self._model.recipe.solver
        is_scheduled = solver.snapshot > 0 and event.step % solver.snapshot == 0
        is_due = is_scheduled or event.status != "finished" or solver.snapshot_after_train
        if event.state is None or not is_due:
            return
        is_hdf5 = solver.snapshot_format == Solver.HDF5
        suffix, format_name = (".h5", "HDF5") if is_hdf5 else ("", "binary proto")
        caffemodel, solverstate = (
            Path(f"{self._prefix}_iter_{event.step}.{extension}{suffix}").expanduser()
            for extension in ("caffemodel", "solverstate")
        )
        write_snapshot(self._model, event.state, event.step, caffemodel, solverstate)
        self.latest_solverstate = solverstate
        log_glog(f"Snapshotting to {format_name} file {caffemodel}")
        log_glog(
            f"Snapshotting solver state to {format_name} file {solverstate}", "sgd_solver.cpp:0"
        )


class FinalLossLogger(Callback):
    """Logs the loss of one more forward pass if training ends on a multiple of `display`."""

    def __init__(
        self, model: SolverModel, loss_window: LossWindow, task: Task, engine: Engine
    ) -> None:
        self._model, self._loss_window, self._task, self._engine = model, loss_window, task, engine

    def on_steps_end(self, event: TrainingEvent) -> None:
        interval = self._model.recipe.solver.display
        if event.status != "finished" or interval <= 0 or event.step % interval:
            return
        replicas = self._task.batch_size  # a sample of the task is one replica's batch
        samples_per_step = self._task.accumulate * replicas
        evaluation = replace(
            build_evaluation(self._model.train_net, "train", replicas),
            get_start_position=lambda step: step * samples_per_step,
        )
        means = run_evaluation(self._engine, evaluation, event.step)
        self._loss_window.add_loss(float(means["loss"]))
        log_glog(f"Iteration {event.step}, loss = {self._loss_window.mean:g}")


class EvaluationLogger(Callback):
    """Logs the mean outputs of the test nets."""

    def __init__(self, model: SolverModel) -> None:
        self._model = model

    def on_steps_end(self, event: TrainingEvent) -> None:
        self.log_results(event.step, event.evaluation_results)

    def log_results(self, iteration: int, results: dict[str, Arrays]) -> None:
        """Log `results`, which is empty or has the means of each test net, in order."""
        pairs = zip(self._model.test_nets, results.values(), strict=False)
        for net_index, (net, means) in enumerate(pairs):
            log_glog(f"Iteration {iteration}, Testing net (#{net_index})")
            if self._model.recipe.solver.test_compute_loss:
                log_glog(f"Test loss: {means['loss']:g}")
            for index, line in enumerate(format_outputs(net, means)):
                log_glog(f"    Test net output #{index}: {line}")
