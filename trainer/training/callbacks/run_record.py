"""Keeps `run.json` up to date during training."""

from collections.abc import Callable
from dataclasses import replace

import keras

from trainer.models.digests import compute_weights_sha256
from trainer.runs.checkpoints import Checkpoint, ValidationResult
from trainer.runs.record import Run
from trainer.training.callbacks.base import Callback, TrainingEvent


class RunRecordUpdater(Callback):
    """Updates and saves `run` at each checkpoint and at the end. List it after `CheckpointSaver`.

    A finished run is updated but not saved: the caller adds its accuracies first.
    """

    def __init__(
        self, run: Run, model: keras.Model, get_best_result: Callable[[], ValidationResult | None]
    ) -> None:
        self.run, self._model, self._get_best_result = run, model, get_best_result

    def on_checkpoint(self, event: TrainingEvent, checkpoint: Checkpoint) -> None:
        if event.status == "running":
            self._update_run(event)

    def on_train_end(self, event: TrainingEvent) -> None:
        self._update_run(event)

    def _update_run(self, event: TrainingEvent) -> None:
        best = self._get_best_result()
        self.run = replace(
            self.run,
            status=event.status,
            step=event.step,
            best_step=best.step if best else None,
            train_seconds=round(event.train_seconds, 3),
            weights_sha256=None if event.state is None else compute_weights_sha256(self._model),
        )
        if event.status != "finished":
            self.run.save()
