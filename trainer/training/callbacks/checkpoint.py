"""Writes a run's checkpoints and its final model."""

from collections.abc import Callable
from pathlib import Path

from trainer.runs import checkpoints
from trainer.runs.checkpoints import Checkpoint
from trainer.runs.directory import FINAL_MODEL_STEM
from trainer.training.callbacks.base import Callback, TrainingEvent


class CheckpointSaver(Callback):
    """Writes each checkpoint that is due, and the model when the run finishes.

    Args:
        run_directory: Where to write.
        keep_checkpoints: How many of the newest checkpoints to retain.
        save_model: Writes the model, given a directory and a file stem. None writes no model.
    """

    def __init__(
        self,
        run_directory: Path,
        keep_checkpoints: int,
        save_model: Callable[[Path, str], None] | None,
    ) -> None:
        self._run_directory, self._keep_checkpoints = run_directory, keep_checkpoints
        self._save_model = save_model
        self._saved_step = 0

    def restore_state(self, checkpoint: Checkpoint) -> None:
        self._saved_step = checkpoint.step

    def on_checkpoint(self, event: TrainingEvent, checkpoint: Checkpoint) -> None:
        # Finishing early may change the weights of a step that has been saved.
        if checkpoint.step > self._saved_step or (checkpoint.step and event.status == "finished"):
            checkpoints.save_checkpoint(self._run_directory, checkpoint, self._keep_checkpoints)
            self._saved_step = checkpoint.step

    def on_train_end(self, event: TrainingEvent) -> None:
        if event.status == "finished" and self._save_model:
            self._save_model(self._run_directory, FINAL_MODEL_STEM)
