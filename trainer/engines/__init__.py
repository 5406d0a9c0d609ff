"""Engines compile the training step and run it. The training loop uses only this interface."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from trainer.tasks.base import Evaluation, Task


class Engine(Protocol):
    """Trains and evaluates one task on one backend."""

    def train(self, step: int, stop_step: int) -> dict[str, NDArray[Any]]:
        """Run at least one step, starting at `step` and ending at or before `stop_step`.

        Returns:
            `loss`, `rate` and the task's logged outputs, each with one row per step that was run.

        Raises:
            RunError: The device is out of memory, or another worker has failed.
        """

    def evaluate(self, evaluation: Evaluation, step: int) -> Iterator[dict[str, NDArray[Any]]]:
        """Yield the outputs of each batch, computed in float32, with one row per sample."""

    def finalize_weights(self) -> None:
        """Replace the weights with their moving averages, if the optimizer keeps those."""

    def get_state(self) -> dict[str, NDArray[Any]]:
        """Return every variable that the next step depends on, and update the task's model."""

    def restore_state(self, state: dict[str, NDArray[Any]]) -> None:
        """Load a result of `get_state`.

        Raises:
            RunError: The names or shapes in `state` do not match the model and optimizer.
        """

    def set_task(self, task: Task) -> None:
        """Switch to a task with the same model but other records or steps, and keep the state."""

    def reset_for_task(self, task: Task) -> None:
        """Start a task that differs only in its seed, and reuse the compiled programs."""

    def close(self) -> None:
        """Stop the prefetching threads."""
