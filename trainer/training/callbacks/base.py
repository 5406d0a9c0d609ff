"""The interface between the training loop and its callbacks."""

from dataclasses import dataclass, field
from threading import Event

from trainer.data.datasets import Arrays
from trainer.runs.checkpoints import Checkpoint
from trainer.runs.record import RunStatus


@dataclass(frozen=True)
class LoopControl:
    """Flags through which callbacks and signal handlers control a running loop.

    Attributes:
        stop: Checkpoint and exit with the status `interrupted`.
        checkpoint: Checkpoint and continue.
        finish: Treat the current step as the last one, and exit with the status `finished`.
    """

    stop: Event = field(default_factory=Event)
    checkpoint: Event = field(default_factory=Event)
    finish: Event = field(default_factory=Event)


@dataclass(frozen=True)
class TrainingEvent:
    """The result of one iteration of the loop, which runs zero or more steps.

    Attributes:
        step: The number of steps completed since the run began.
        train_seconds: The time in steps and their compilation since the run began.
        train_outputs: The logged values of this iteration's steps, each of shape (steps, ...).
            They end at `step`, and exclude a step whose loss was not finite.
        evaluation_results: The metrics of each evaluation that ran at `step`, by its name.
        state: The engine's state if a checkpoint is due, and otherwise None.
        status: `running` in every event but the last.
        interim_results: The metrics of the task's interim evaluation, if it ran at `step`.
    """

    step: int
    train_seconds: float
    train_outputs: Arrays
    evaluation_results: dict[str, Arrays]
    state: Arrays | None
    status: RunStatus
    interim_results: Arrays | None = None


class Callback:
    """The hooks of the training loop, in the order that it calls them. Each defaults to a no-op.

    The loop calls one hook on all callbacks, in list order, before it calls the next hook.
    """

    def restore_state(self, checkpoint: Checkpoint) -> None:
        """Restore what `add_state` stored. Called once, with the checkpoint to start from."""

    def on_steps_begin(self) -> None:
        """Called at the start of each iteration, before the loop reads its `LoopControl`."""

    def on_steps_end(self, event: TrainingEvent) -> None:
        """Called after each iteration's steps and evaluations."""

    def add_state(self, checkpoint: Checkpoint) -> Checkpoint:
        """Return `checkpoint` with the state that this callback needs in order to resume."""
        return checkpoint

    def on_checkpoint(self, event: TrainingEvent, checkpoint: Checkpoint) -> None:
        """Called when a checkpoint is due. `checkpoint` includes the state of all callbacks."""

    def on_train_end(self, event: TrainingEvent) -> None:
        """Called once, with the last event."""
