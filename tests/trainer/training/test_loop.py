"""The loop's calls of its callbacks, with a fake engine."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from trainer.runs.checkpoints import Checkpoint, ValidationResult
from trainer.training.callbacks.base import Callback, LoopControl
from trainer.training.loop import run_training_loop

TASK = SimpleNamespace(
    pause_intervals=(),
    steps=5,
    checkpoint_every=2,
    evaluations=(),
    interim_evaluation=None,
    logged_evaluations=(),
)
ENGINE = SimpleNamespace(
    train=lambda step, limit: {"loss": np.ones(limit - step, np.float32)},
    finalize_weights=lambda: None,
    get_state=lambda: {"model/0": np.zeros(1)},
)


class HookRecorder(Callback):
    def __init__(self):
        self.calls = []

    def restore_state(self, checkpoint):
        self.calls.append(("restore_state", checkpoint.step))

    def on_steps_end(self, event):
        self.calls.append(("on_steps_end", event.step))

    def on_checkpoint(self, event, checkpoint):
        self.calls.append(("on_checkpoint", checkpoint.step, checkpoint.best))

    def on_train_end(self, event):
        self.calls.append(("on_train_end", event.status))


def test_checkpoint_includes_state_of_later_callbacks():
    best = ValidationResult(1, 0.5, 0.5)

    class StatefulCallback(Callback):
        def add_state(self, checkpoint):
            return replace(checkpoint, best=best)

    recorder = HookRecorder()
    callbacks = [recorder, StatefulCallback()]
    run_training_loop(TASK, ENGINE, callbacks, LoopControl(), Checkpoint(2, 0.0, {}))
    assert recorder.calls == [
        ("restore_state", 2),
        ("on_steps_end", 4),
        ("on_checkpoint", 4, best),
        ("on_steps_end", 5),
        ("on_checkpoint", 5, best),
        ("on_train_end", "finished"),
    ]


def test_callback_can_interrupt_the_loop():
    control = LoopControl()

    class StoppingCallback(Callback):
        def on_steps_end(self, event):
            control.stop.set()

    last_event = run_training_loop(TASK, ENGINE, [StoppingCallback()], control)
    assert (last_event.status, last_event.step) == ("interrupted", 2)
