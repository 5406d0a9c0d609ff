"""Resolves the values of Caffe's `weights` setting to caffemodels, and loads them."""

from collections.abc import Sequence
from pathlib import Path

from trainer.caffe.net.parameters import ParameterStore
from trainer.caffe.proto import text_parser, weights
from trainer.caffe.solver.run_weights import resolve_run_caffemodel
from trainer.errors import RecipeError
from trainer.runs.directory import CAFFEMODEL_FILENAME, KERAS_SUFFIX
from trainer.runs.record import RECORD_FILENAME, open_run


def resolve_caffemodel(location: str) -> Path:
    """Return the caffemodel at `location`, which is the file or the directory of a solver's run.

    Raises:
        RecipeError: The file does not exist, or `location` is a Keras model or its run.
    """
    path = Path(location).expanduser()
    if (path / RECORD_FILENAME).is_file() and (run := open_run(path)).is_solver:
        return text_parser.require_file(resolve_run_caffemodel(run))
    if path.suffix == KERAS_SUFFIX or (path.is_dir() and not (path / CAFFEMODEL_FILENAME).exists()):
        raise RecipeError(
            "a Caffe net needs a caffemodel; `trainer export --format caffe` makes one from "
            f"{location}"
        )
    return text_parser.require_file(path / CAFFEMODEL_FILENAME if path.is_dir() else path)


def load_weights(
    parameters: ParameterStore, locations: Sequence[str], *, complete: bool = False
) -> None:
    """Load caffemodels by layer name, and log the layers that none of them has.

    Args:
        parameters: The weights to assign.
        locations: Arguments of `resolve_caffemodel`. Later files override earlier ones.
        complete: Whether a layer without stored weights is an error.

    Raises:
        RecipeError: A file is missing, or does not match the net.
        RunError: A file is damaged.
    """
    loaded_layer_names: set[str] = set()
    for path in map(resolve_caffemodel, locations):
        loaded_layer_names |= parameters.load_blobs(weights.read_model(path), path)
    if locations:
        parameters.report_unloaded(loaded_layer_names, strict=complete)
