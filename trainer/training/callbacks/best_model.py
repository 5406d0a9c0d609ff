"""Tracks the best validation result, and saves the model that achieved it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trainer.data.datasets import Arrays
from trainer.engines import Engine
from trainer.runs import checkpoints
from trainer.runs.checkpoints import Checkpoint, ValidationResult
from trainer.runs.directory import BEST_MODEL_STEM
from trainer.tasks.monitor import Monitor
from trainer.training.callbacks.base import Callback, TrainingEvent


class ValidationTracker(Callback):
    """Holds the best validation result, which checkpoints store. List it before its readers.

    Attributes:
        best: The best result up to the current step, or None before the first validation.
        latest: The result of the latest event, or None if that event had no new validation.
    """

    def __init__(self, monitor: Monitor | None) -> None:
        self._monitor = monitor or Monitor()
        self.best: ValidationResult | None = None
        self.latest: ValidationResult | None = None

    @property
    def has_improved(self) -> bool:
        """Whether the latest event had the best validation so far."""
        return self.latest is not None and self.latest is self.best

    def create_result(self, step: int, metrics: Arrays) -> ValidationResult:
        """Return the result of a validation, by the monitored metric."""
        return ValidationResult(step, self._monitor.compute_score(metrics), float(metrics["loss"]))

    def restore_state(self, checkpoint: Checkpoint) -> None:
        self.best = checkpoint.best

    def on_steps_end(self, event: TrainingEvent) -> None:
        self.latest = None
        metrics = event.evaluation_results.get("val")
        if metrics is None or (event.step and not event.train_outputs["loss"].size):
            return
        self.latest = self.create_result(event.step, metrics)
        if self.best is None or self.latest.score > self.best.score:
            self.best = self.latest

    def add_state(self, checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, best=self.best)


class BestModelSaver(Callback):
    """Writes the best checkpoint and model whenever validation improves, for `keep_best`.

    Args:
        tracker: The source of the validation results.
        engine: The source of the state to write.
        run_directory: Where to write.
        save_model: Writes the model, given a directory and a file stem.
        saved_result: The result of the best model that is in `run_directory` already, if any.
    """

    def __init__(
        self,
        tracker: ValidationTracker,
        engine: Engine,
        run_directory: Path,
        save_model: Callable[[Path, str], None],
        saved_result: ValidationResult | None,
    ) -> None:
        self._tracker, self._engine = tracker, engine
        self._run_directory, self._save_model = run_directory, save_model
        self._saved_result = saved_result

    def on_steps_end(self, event: TrainingEvent) -> None:
        # After a kill, the saved model may be from a later step than training has reached again.
        best = select_best_result(self._tracker.best, self._saved_result)
        if not (self._tracker.has_improved and best is self._tracker.best):
            return
        checkpoint = Checkpoint(event.step, event.train_seconds, self._engine.get_state(), best)
        directory = self._run_directory / checkpoints.CHECKPOINT_DIRECTORY
        checkpoints.write_checkpoint(directory / checkpoints.BEST_CHECKPOINT_FILENAME, checkpoint)
        self._save_model(self._run_directory, BEST_MODEL_STEM)


def select_best_result(*results: ValidationResult | None) -> ValidationResult | None:
    """Return the first of the results with the highest score, or None if all are None."""
    return max(filter(None, results), key=lambda result: result.score, default=None)
