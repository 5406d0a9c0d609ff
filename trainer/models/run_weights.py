"""Resolves a run's weights to a model file, converting a checkpoint where necessary."""

import atexit
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from datatools.utils.log import get_logger
from trainer.errors import RunError
from trainer.runs import checkpoints
from trainer.runs.record import Run
from trainer.runs.selection import select_weights

if TYPE_CHECKING:
    import keras

logger = get_logger(__name__)

Weights = Sequence[NDArray[Any]]


def resolve_run_weights(run: Run, write_model_file: Callable[[Weights, Path], Path]) -> Path:
    """Return the model file that holds the weights which `select_weights` chooses.

    Args:
        run: A run of any status.
        write_model_file: Called only if the weights are in a checkpoint. It takes them and a
            temporary directory, which lasts until the process exits, and returns the new file.

    Raises:
        RunError: The run has neither a model nor a checkpoint.
    """
    path = select_weights(run)
    log_selected_weights(run, path)
    if path.parent == run.path:
        return path
    checkpoint = checkpoints.read_checkpoint(path)
    directory = Path(tempfile.mkdtemp(prefix=f"checkpoint-step-{checkpoint.step}-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return write_model_file(checkpoint.model_weights, directory)


def log_selected_weights(run: Run, path: Path) -> None:
    """For an unfinished run, log which step's weights `select_weights` chose as `path`."""
    if path.parent != run.path:
        step = checkpoints.read_checkpoint(path).step
        logger.info(f"{run.path} is {run.status}; using its checkpoint at step {step:,}")
    elif run.status != "finished":
        best = checkpoints.read_best(run.path)
        step_text = f", from step {best.step:,}" if best else ""
        logger.info(f"{run.path} is {run.status}; using its best model so far{step_text}")


def has_weight_shapes(model: keras.Model, weights: Weights) -> bool:
    """Whether `weights` has the shapes of `model.weights`, in the same order."""
    return [tuple(weight.shape) for weight in model.weights] == [array.shape for array in weights]


def assign_checkpoint_weights(model: keras.Model, weights: Weights, run: Run) -> None:
    """Set the weights of `model` to those of a checkpoint of `run`.

    Raises:
        RunError: The shapes differ.
    """
    if not has_weight_shapes(model, weights):
        raise RunError(f"the checkpoint of {run.path} does not have the shapes of its model")
    model.set_weights(weights)
