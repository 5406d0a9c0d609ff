"""Checkpoints: one NumPy archive each, written atomically."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datatools.utils import filesystem
from datatools.utils.log import get_logger
from trainer.errors import RunError
from trainer.runs import migrations

logger = get_logger(__name__)

CHECKPOINT_DIRECTORY = "checkpoints"
BEST_CHECKPOINT_FILENAME = "best.npz"
HOLD_OUT_CHECKPOINT_FILENAME = "hold_out.npz"  # with `refit`, the model that was validated
LOSSES_FILENAME = "losses.f32"
_LOSS_DTYPE = np.dtype("<f4")


class ValidationResult(NamedTuple):
    """The validation at a step. `monitored` is the monitored metric, negated if it is minimized."""

    step: int
    monitored: float
    loss: float

    @property
    def score(self) -> tuple[float, float]:
        """Higher is better: a higher `monitored` or, at the same value, a lower loss."""
        return self.monitored, -self.loss


@dataclass(frozen=True)
class Checkpoint:
    """The training state after `step` steps."""

    step: int
    train_seconds: float
    state: dict[str, NDArray[Any]]
    best: ValidationResult | None = None  # None before the first validation, and before format 3
    # One for each step so far, or NaN if it is unknown. They are stored in `LOSSES_FILENAME`.
    losses: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    callback_state: str = ""  # the JSON state of the recipe's callbacks, if it has any

    @property
    def model_weights(self) -> list[NDArray[Any]]:
        """The model's arrays, in the order of `get_weights`."""
        weight_count = sum(name.startswith("model/") for name in self.state)
        return [self.state[f"model/{index}"] for index in range(weight_count)]


INITIAL_CHECKPOINT = Checkpoint(0, 0.0, {})


def to_arrays(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the named arrays of a checkpoint's archive, which has no losses."""
    progress = {"step": checkpoint.step, "train_seconds": checkpoint.train_seconds}
    best = {"best": np.array(checkpoint.best, np.float64)} if checkpoint.best else {}
    callbacks = {"callbacks": np.array(checkpoint.callback_state.encode())}
    return progress | best | (callbacks if checkpoint.callback_state else {}) | checkpoint.state


def from_arrays(arrays: dict[str, Any]) -> Checkpoint:
    """Build a checkpoint from the named arrays of its archive."""
    state = {name: array for name, array in arrays.items() if "/" in name}
    checkpoint = Checkpoint(int(arrays["step"]), float(arrays["train_seconds"]), state)
    if "best" in arrays:
        step, monitored, loss = arrays["best"].tolist()
        checkpoint = replace(checkpoint, best=ValidationResult(int(step), monitored, loss))
    if "callbacks" in arrays:
        checkpoint = replace(checkpoint, callback_state=arrays["callbacks"].item().decode())
    losses = migrations.get_embedded_losses(arrays)
    return checkpoint if losses is None else replace(checkpoint, losses=losses)


def list_checkpoints(run_directory: Path) -> list[Path]:
    """Return the paths of a run's checkpoints, oldest first."""
    entries = (run_directory / CHECKPOINT_DIRECTORY).glob("*")
    paths = [path for path in entries if re.fullmatch(r"step-\d+\.npz", path.name)]
    return sorted(paths, key=lambda path: (len(path.name), path.name))


def get_checkpoint_path(run_directory: Path, step: int) -> Path:
    """Return the path of a run's checkpoint for `step`."""
    return run_directory / CHECKPOINT_DIRECTORY / f"step-{step:08d}.npz"


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Write one archive atomically."""
    with filesystem.write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        np.savez(stream, **to_arrays(checkpoint))


def save_checkpoint(run_directory: Path, checkpoint: Checkpoint, max_to_keep: int) -> None:
    """Write a checkpoint, then delete all but the newest `max_to_keep` up to its step."""
    path = get_checkpoint_path(run_directory, checkpoint.step)
    write_checkpoint(path, checkpoint)
    paths = list_checkpoints(run_directory)
    for old_path in paths[: paths.index(path) + 1][:-max_to_keep]:
        old_path.unlink()


def read_checkpoint(path: Path) -> Checkpoint:
    """Read one archive.

    Raises:
        RunError: The archive is truncated, or does not match its checksums.
    """
    with path.open("rb") as stream:
        try:
            return from_arrays(dict(np.load(stream)))
        except Exception:  # damage to a zip or an array header can raise nearly anything
            raise RunError(f"{path} is damaged") from None


def find_latest(run_directory: Path) -> tuple[Path, Checkpoint] | None:
    """Return the path and content of the newest intact checkpoint. Damaged ones are logged."""
    for path in reversed(list_checkpoints(run_directory)):
        try:
            return path, read_checkpoint(path)
        except RunError as error:
            logger.info(f"{error}; falling back to the previous checkpoint")
    return None


def load_latest(run_directory: Path) -> Checkpoint | None:
    """Return the newest intact checkpoint, with the losses up to its step."""
    if (latest := find_latest(run_directory)) is None:
        return None
    _, checkpoint = latest
    if checkpoint.losses.size:
        return checkpoint
    losses = np.full(checkpoint.step, np.nan, np.float32)
    if (losses_path := run_directory / LOSSES_FILENAME).exists():
        stored_losses = np.fromfile(losses_path, _LOSS_DTYPE)[: checkpoint.step]
        losses[: len(stored_losses)] = stored_losses
    return replace(checkpoint, losses=losses)


def read_best(run_directory: Path) -> Checkpoint | None:
    """Return the checkpoint that `keep_best` wrote, if it exists and is intact."""
    try:
        return read_checkpoint(run_directory / CHECKPOINT_DIRECTORY / BEST_CHECKPOINT_FILENAME)
    except FileNotFoundError, RunError:
        return None


class LossLog:
    """Appends each step's loss to `LOSSES_FILENAME`, after the losses of `start_checkpoint`."""

    def __init__(self, run_directory: Path, start_checkpoint: Checkpoint) -> None:
        path = run_directory / LOSSES_FILENAME
        content = start_checkpoint.losses.astype(_LOSS_DTYPE).tobytes()
        filesystem.write_bytes_atomically(path, content)
        self._stream = path.open("ab")

    def append(self, losses: NDArray[np.float32]) -> None:
        self._stream.write(losses.astype(_LOSS_DTYPE).tobytes())

    def sync(self) -> None:
        """Flush the file to the disk."""
        self._stream.flush()
        os.fsync(self._stream.fileno())

    def close(self) -> None:
        self._stream.close()
