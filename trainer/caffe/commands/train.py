"""`caffe train`: the training loop, with Caffe's log, snapshots and signals."""

import signal
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from trainer.caffe.commands.callbacks import (
    EvaluationLogger,
    FinalLossLogger,
    IterationLogger,
    LossWindow,
    SnapshotWriter,
)
from trainer.caffe.commands.glog import log_glog
from trainer.caffe.solver.model import SolverModel
from trainer.caffe.solver.recipe import SolverRecipe
from trainer.caffe.solver.snapshots import restore_snapshot
from trainer.engines.config import select_engine_config
from trainer.engines.runtime import Runtime
from trainer.engines.tensorflow import engine as tensorflow
from trainer.errors import DivergedError, RecipeError
from trainer.runs.checkpoints import Checkpoint
from trainer.training.callbacks.base import LoopControl
from trainer.training.loop import run_evaluation, run_training_loop
from trainer.utils import signals


def train_solver(
    runtime: Runtime,
    recipe: SolverRecipe,
    solver_path: Path,
    solverstate_filename: str,
    weight_files: Sequence[str],
    signal_effects: dict[signal.Signals, str],
) -> None:
    """Train a solver's net as `caffe train` does.

    Args:
        runtime: The started runtime. Each of its replicas takes a full batch.
        recipe: The solver.
        solver_path: Its file, whose name is the default `snapshot_prefix`.
        solverstate_filename: The snapshot to resume from, or an empty string.
        weight_files: Caffemodels to start from, in place of the solver's `weights`.
        signal_effects: Maps signals to `stop`, `snapshot` or `none`.

    Raises:
        RecipeError: A net is invalid, or the snapshot directory is not writable.
        DivergedError: The loss or the weights are no longer finite.
    """
    if weight_files or solverstate_filename:
        recipe = replace(recipe, weights=list(weight_files))
    prefix = recipe.solver.snapshot_prefix or str(solver_path.with_suffix(""))
    if recipe.checkpoint_every or recipe.solver.snapshot_after_train:
        _prepare_snapshot_directory(Path(f"{prefix}_iter_0").expanduser().parent)
    model = SolverModel(recipe, runtime.replicas)
    task, control = model.build_task(as_caffe=True), LoopControl()
    actions: dict[str, Callable[[], None]] = {
        "stop": control.stop.set,
        "snapshot": control.checkpoint.set,
        "none": lambda: None,
    }
    handlers = {signal_number: actions[effect] for signal_number, effect in signal_effects.items()}
    engine = tensorflow.Engine(task, select_engine_config(task, runtime, "float32"))
    with closing(engine), signals.handle_signals(handlers):
        log_glog(f"Solving {model.train_net.definition.name}")
        log_glog(f"Learning Rate Policy: {recipe.schedule.name}")
        step = 0
        if solverstate_filename:
            log_glog(f"Restoring previous solver status from {solverstate_filename}")
            step = restore_snapshot(model, engine, solverstate_filename)
        loss_window = LossWindow(recipe.solver.average_loss)
        snapshot_writer, evaluation_logger = SnapshotWriter(model, prefix), EvaluationLogger(model)
        callbacks = [
            IterationLogger(model, loss_window, step),
            snapshot_writer,
            FinalLossLogger(model, loss_window, task, engine),
            evaluation_logger,
        ]
        if step or recipe.solver.test_initialization:
            initial_results = {
                evaluation.name: run_evaluation(engine, evaluation, step)
                for evaluation in task.evaluations
                if evaluation.is_due(step, task.steps)
            }
            evaluation_logger.log_results(step, initial_results)
        last_event = run_training_loop(task, engine, callbacks, control, Checkpoint(step, 0.0, {}))
    if last_event.status == "diverged":
        solverstate = snapshot_writer.latest_solverstate
        hint = f"The last good snapshot is {solverstate}. " if solverstate else ""
        raise DivergedError(
            f"the loss or weights were not finite at iteration {last_event.step}. {hint}Try a "
            "lower base_lr."
        )
    is_finished = last_event.status == "finished"
    log_glog("Optimization Done." if is_finished else "Optimization stopped early.")
    log_glog("Optimization Done.", "caffe.cpp:0")


def _prepare_snapshot_directory(directory: Path) -> None:
    """Create `directory`, and check that it is writable."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise RecipeError(f"cannot write snapshots in {directory}: {error.strerror}") from None
