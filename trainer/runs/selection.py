"""Selects the weights file that represents a run."""

from pathlib import Path

from trainer.errors import RunError
from trainer.runs import checkpoints
from trainer.runs.directory import (
    BEST_MODEL_STEM,
    CAFFEMODEL_FILENAME,
    FINAL_MODEL_STEM,
    KERAS_SUFFIX,
    WEIGHTS_SUFFIX,
)
from trainer.runs.record import Run


def select_weights(run: Run) -> Path:
    """Return the file that holds a run's weights.

    With `keep_best` that is the best model. Otherwise it is the final model of a finished run
    that saved one, and the newest intact checkpoint of any other.

    Raises:
        RunError: The run has neither a model nor a checkpoint.
    """
    has_final_model = run.status == "finished" and run.recipe.save_model
    if run.is_solver and has_final_model:
        return run.path / CAFFEMODEL_FILENAME
    stem = BEST_MODEL_STEM if run.recipe.keep_best else FINAL_MODEL_STEM
    if stem == BEST_MODEL_STEM or has_final_model:
        for suffix in (WEIGHTS_SUFFIX, KERAS_SUFFIX):
            if (path := run.path / (stem + suffix)).exists():
                return path
    if has_final_model:
        return run.path / (stem + KERAS_SUFFIX)  # opening it reports the missing file
    if latest := checkpoints.find_latest(run.path):
        return latest[0]
    raise RunError(
        f"{run.path} is {run.status} and has no checkpoint, so it has no model yet; "
        "continue it with `trainer resume`"
    )
