"""Ends a run whose validation result has stopped improving."""

from datatools.utils.log import get_logger
from trainer.runs.checkpoints import Checkpoint
from trainer.tasks.base import Task
from trainer.training.callbacks.base import Callback, LoopControl, TrainingEvent
from trainer.training.callbacks.best_model import ValidationTracker

logger = get_logger(__name__)


class EarlyStopping(Callback):
    """Sets `control.finish` after `patience` validations with no improvement.

    It counts them from the step of `tracker.best`, so it has no state of its own to checkpoint.
    With `patience=None` it does nothing.
    """

    def __init__(
        self, tracker: ValidationTracker, task: Task, patience: int | None, control: LoopControl
    ) -> None:
        self._tracker, self._patience, self._control = tracker, patience, control
        self._interval = next(
            (evaluation.interval for evaluation in task.evaluations if evaluation.name == "val"),
            None,
        )

    def restore_state(self, checkpoint: Checkpoint) -> None:
        self._finish_if_not_improving(checkpoint.step)

    def on_steps_end(self, event: TrainingEvent) -> None:
        if self._tracker.latest is not None:
            self._finish_if_not_improving(event.step)

    def _finish_if_not_improving(self, step: int) -> None:
        best = self._tracker.best
        if not (self._patience and self._interval and best):
            return
        if step // self._interval - best.step // self._interval >= self._patience:
            logger.info(f"stopping early: validation has not improved since step {best.step:,}")
            self._control.finish.set()
