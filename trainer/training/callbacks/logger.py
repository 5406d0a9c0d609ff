"""Writes a run's metrics log and loss log."""

from datatools.utils.log import get_logger
from trainer.data.datasets import Arrays
from trainer.runs.checkpoints import Checkpoint, LossLog
from trainer.runs.metrics import SUBSET_SIZE_COLUMN, MetricsLog, MetricsRow, get_scalar_metrics
from trainer.tasks.base import Task
from trainer.training.callbacks.base import Callback, TrainingEvent
from trainer.utils.floats import round_float32

logger = get_logger(__name__)


def is_logged_step(task: Task, log_every: int, step: int) -> bool:
    """Return whether the metrics log of an uninterrupted run has a row for `step`."""
    is_evaluated = any(item.is_due(step, task.steps) for item in task.logged_evaluations)
    return is_evaluated or step == task.steps or step % log_every == 0


class MetricsLogger(Callback):
    """Writes a row for each logged step, and for the step at which the loop exits.

    List it before `CheckpointSaver`, so that the rows are on disk before the checkpoint is.
    """

    def __init__(self, log: MetricsLog, task: Task, log_every: int) -> None:
        self._log, self._task, self._log_every = log, task, log_every
        self._latest_row = log.last_row

    def on_steps_end(self, event: TrainingEvent) -> None:
        evaluation_columns = _log_evaluation_results(event) | self._get_interim_columns(event)
        step_count = len(event.train_outputs["loss"])
        scalars = {name: rows for name, rows in event.train_outputs.items() if rows.ndim == 1}
        for index, step in enumerate(range(event.step - step_count + 1, event.step + 1)):
            is_logged = is_logged_step(self._task, self._log_every, step)
            if is_logged or step == event.step:
                values = {name: round_float32(rows[index]) for name, rows in scalars.items()}
                self._latest_row = {"step": step} | values
            if step == event.step:
                self._latest_row |= evaluation_columns
            if is_logged:
                self._log.write(self._latest_row)
        if event.evaluation_results and not step_count:  # at the start, or after an early stop
            train_columns = self._latest_row if self._latest_row.get("step") == event.step else {}
            self._latest_row = {"step": event.step} | train_columns | evaluation_columns
        is_first_or_last = event.step == 0 or event.status != "running"
        if is_first_or_last and self._latest_row != self._log.last_row:
            self._log.write(self._latest_row)

    def on_checkpoint(self, event: TrainingEvent, checkpoint: Checkpoint) -> None:
        self._log.sync()

    def _get_interim_columns(self, event: TrainingEvent) -> MetricsRow:
        """Return columns such as `val_loss`, with `subset_size` unless all records were scored."""
        interim = self._task.interim_evaluation
        if interim is None or event.interim_results is None:
            return {}
        columns = _format_columns(interim.name, event.interim_results)
        full = next(item for item in self._task.evaluations if item.name == interim.name)
        is_subset = len(interim.samples) < len(full.samples)
        return columns | {SUBSET_SIZE_COLUMN: len(interim.samples)} if is_subset else columns


class LossLogger(Callback):
    """Appends every step's loss to `log`. List it before `CheckpointSaver`."""

    def __init__(self, log: LossLog) -> None:
        self._log = log

    def on_steps_end(self, event: TrainingEvent) -> None:
        self._log.append(event.train_outputs["loss"])

    def on_checkpoint(self, event: TrainingEvent, checkpoint: Checkpoint) -> None:
        self._log.sync()


def _log_evaluation_results(event: TrainingEvent) -> MetricsRow:
    """Log each evaluation's scalar metrics, and return them as columns such as `val_loss`."""
    columns: MetricsRow = {}
    for evaluation_name, metrics in event.evaluation_results.items():
        columns |= _format_columns(evaluation_name, metrics)
        scalars = sorted(get_scalar_metrics(metrics).items())
        summary = ", ".join(f"{name} {value:.4f}" for name, value in scalars)
        logger.info(f"step {event.step:,}: {evaluation_name} {summary}")
    return columns


def _format_columns(evaluation_name: str, metrics: Arrays) -> MetricsRow:
    scalars = sorted(get_scalar_metrics(metrics).items())
    return {f"{evaluation_name}_{name}": value for name, value in scalars}
