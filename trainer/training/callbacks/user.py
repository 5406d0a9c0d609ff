"""`trainer.Callback`, the base class of a recipe's `callbacks`, and its adapter to the loop."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainer.errors import RecipeError
from trainer.runs import checkpoints
from trainer.runs.checkpoints import Checkpoint
from trainer.runs.metrics import get_scalar_metrics
from trainer.runs.record import Run
from trainer.training.callbacks import base
from trainer.training.callbacks.base import LoopControl, TrainingEvent


class Callback:
    """Observes a run. Override any of the hooks; only the chief of a cluster calls them.

    Attributes:
        step_interval: `on_step` is called after every step that is a multiple of this. The engine
            pauses for each call, so a larger interval is faster.
    """

    step_interval: int = 1
    _is_stop_requested: bool = False

    def on_train_begin(self, run: Run) -> None:
        """Called when training starts or resumes, after `set_state`. `run.step` says where."""

    def on_step(self, step: int, metrics: dict[str, float]) -> None:
        """Called after step number `step`, counted from 1, with its `loss` and `rate`."""

    def on_evaluation(self, step: int, split: str, metrics: dict[str, float]) -> None:
        """Called after each evaluation of the split `val` or `test`."""

    def on_checkpoint(self, step: int, path: Path) -> None:
        """Called after the checkpoint at `path` has been written."""

    def on_train_end(self, run: Run) -> None:
        """Called with the saved record, whose status is finished, interrupted or diverged."""

    def get_state(self) -> Any:
        """Return a JSON value for each checkpoint to store."""

    def set_state(self, state: Any) -> None:
        """Called when a run resumes, with the value that `get_state` returned."""

    def stop_training(self) -> None:
        """Finish the run at the current step, as early stopping does."""
        self._is_stop_requested = True


def get_pause_intervals(callbacks: Sequence[Callback]) -> tuple[int, ...]:
    """Return the `step_interval` of each callback that overrides `on_step`."""
    return tuple(callback.step_interval for callback in callbacks if _observes_steps(callback))


class UserCallbackAdapter(base.Callback):
    """Calls the hooks of `callbacks` up to `on_checkpoint`. List it after `CheckpointSaver`."""

    def __init__(self, callbacks: Sequence[Callback], run: Run, control: LoopControl) -> None:
        self._callbacks, self._run, self._control = callbacks, run, control
        self._is_stopped = False
        self._checkpoint_step = 0
        # An early stop evaluates the last step again, which the callbacks must not see twice.
        self._evaluated_steps: dict[str, int] = {}

    def restore_state(self, checkpoint: Checkpoint) -> None:
        self._checkpoint_step = checkpoint.step
        for callback in self._callbacks:
            callback._is_stop_requested = False  # noqa: SLF001
        if checkpoint.callback_state:
            stored = json.loads(checkpoint.callback_state)
            names = [type(callback).__name__ for callback in self._callbacks]
            if names != stored["names"]:
                raise RecipeError(
                    f"callbacks is {names}, but the checkpoint has the state of {stored['names']}; "
                    "continue the run with the same callbacks"
                )
            self._is_stopped, self._evaluated_steps = stored["stopped"], stored["evaluated"]
            for callback, state in zip(self._callbacks, stored["states"], strict=True):
                callback.set_state(state)
        for callback in self._callbacks:
            callback.on_train_begin(self._run)
        self._serialize_state()  # an invalid state fails before the first step
        self._apply_stop_requests()

    def on_steps_end(self, event: TrainingEvent) -> None:
        if event.train_outputs["loss"].size and event.status != "diverged":
            last_row = {name: rows[-1] for name, rows in event.train_outputs.items()}
            for callback in self._callbacks:
                if event.step % callback.step_interval == 0:
                    callback.on_step(event.step, get_scalar_metrics(last_row))
        for split, metrics in event.evaluation_results.items():
            if self._evaluated_steps.get(split) != event.step:
                self._evaluated_steps[split] = event.step
                for callback in self._callbacks:
                    callback.on_evaluation(event.step, split, get_scalar_metrics(metrics))
        self._apply_stop_requests()

    def add_state(self, checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, callback_state=self._serialize_state())

    def on_checkpoint(self, event: TrainingEvent, checkpoint: Checkpoint) -> None:
        if checkpoint.step <= self._checkpoint_step:
            return
        self._checkpoint_step = checkpoint.step
        path = checkpoints.get_checkpoint_path(self._run.path, checkpoint.step)
        for callback in self._callbacks:
            callback.on_checkpoint(checkpoint.step, path)
        self._apply_stop_requests()
        # A resumed run must have what the hook changed, and must stop if it asked to.
        if (state := self._serialize_state()) != checkpoint.callback_state and path.exists():
            checkpoints.write_checkpoint(path, replace(checkpoint, callback_state=state))

    def _apply_stop_requests(self) -> None:
        if any(callback._is_stop_requested for callback in self._callbacks):  # noqa: SLF001
            self._is_stopped = True
        if self._is_stopped:
            self._control.finish.set()

    def _serialize_state(self) -> str:
        names = [type(callback).__name__ for callback in self._callbacks]
        states = [callback.get_state() for callback in self._callbacks]
        progress = {"stopped": self._is_stopped, "evaluated": self._evaluated_steps}
        try:
            return json.dumps({"names": names, "states": states, **progress})
        except (TypeError, ValueError) as error:
            raise RecipeError(
                f"get_state() of {', '.join(names)} must return a JSON value: {error}"
            ) from None


def _observes_steps(callback: Callback) -> bool:
    return getattr(callback.on_step, "__func__", None) is not Callback.on_step
