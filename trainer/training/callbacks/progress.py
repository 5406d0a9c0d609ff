"""Shows the progress of training."""

import numpy as np

from datatools.utils.progress import Progress
from trainer.training.callbacks.base import Callback, TrainingEvent


class ProgressBar(Callback):
    """Advances `progress` by each event's steps, and shows their mean loss."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def on_steps_end(self, event: TrainingEvent) -> None:
        if (losses := event.train_outputs["loss"]).size:
            self._progress.advance(len(losses), f"loss {losses.mean(dtype=np.float64):.4g}")
