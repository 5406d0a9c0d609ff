"""Locates, fingerprints and loads the weights that a run starts from."""

from pathlib import Path
from typing import TYPE_CHECKING

from datatools.download.checksums import compute_sha256
from trainer.config.run_config import RunConfig
from trainer.errors import RecipeError
from trainer.runs import checkpoints
from trainer.runs.directory import CAFFEMODEL_FILENAME, MODEL_FILENAME, WEIGHTS_FILENAME
from trainer.runs.locations import list_locations
from trainer.runs.record import RECORD_FILENAME, Run, open_run
from trainer.runs.selection import select_weights

if TYPE_CHECKING:
    import keras

_FINAL_MODEL_FILENAMES = CAFFEMODEL_FILENAME, MODEL_FILENAME, WEIGHTS_FILENAME


def locate_starting_weights(
    weight_sources: dict[str, str], config: RunConfig
) -> tuple[list[Path], dict[str, str]]:
    """Decide which weights to load before the first step.

    Args:
        weight_sources: The files or runs that the recipe names, by their keys in the run's
            fingerprints.
        config: The run that the recipe belongs to.

    Returns:
        The paths to load, and the fingerprints to record. A run that continues from a checkpoint
        loads nothing, and does not need its sources to exist.

    Raises:
        RecipeError: A source is needed and does not exist.
    """
    paths = {key: Path(source).expanduser() for key, source in weight_sources.items()}
    run = config.stored_run
    if run and paths and paths.keys() <= run.data.fingerprints.keys():
        recorded_digests = {key: run.data.fingerprints[key] for key in paths}
        if _has_recorded_filenames(paths, run) or config.is_stored_recipe:
            is_given_again = not config.is_stored_recipe and all(map(Path.exists, paths.values()))
            if not (is_given_again or config.from_start) and checkpoints.find_latest(run.path):
                return [], recorded_digests
            paths = {
                key: find_weights_source(path, recorded_digests[key], run)
                for key, path in paths.items()
            }
    digests = {key: compute_sha256(_select_weights_file(path)) for key, path in paths.items()}
    return list(paths.values()), digests


def find_weights_source(path: Path, digest: str, stored_run: Run) -> Path:
    """Return the source of the starting weights of `stored_run` that has `digest`, or else `path`.

    The source may have moved, or may be a run that now selects a different model file.
    """
    for location in list_locations(path.expanduser().absolute(), stored_run):
        files = [location]
        if location.is_dir():
            files = [location / name for name in _FINAL_MODEL_FILENAMES]
        files += location.glob("best.*")
        for file in (*filter(Path.is_file, files), *checkpoints.list_checkpoints(location)):
            if compute_sha256(file) == digest:
                return location if file.suffix == ".npz" else file
    return path


def load_starting_weights(model: keras.Model, path: Path, *, is_legacy: bool = False) -> None:
    """Initialize `model` from a run directory, a Keras file or a caffemodel.

    With `is_legacy`, layers are matched as up to version 0.3.0.
    """
    # These import Keras, which the other functions' callers may not need.
    from trainer.caffe.pretrained import read_caffemodel_layers
    from trainer.inference.run_models import resolve_weights_file
    from trainer.models.pretrained import load_pretrained_weights

    file = resolve_weights_file(path, model, is_legacy=is_legacy)
    load_pretrained_weights(model, file, read_caffemodel_layers, is_legacy=is_legacy)


def _has_recorded_filenames(paths: dict[str, Path], stored_run: Run) -> bool:
    recorded = stored_run.recipe["weights"]  # a solver has a list
    sources = recorded if isinstance(recorded, list) else [recorded]
    return [Path(source).name for source in sources] == [path.name for path in paths.values()]


def _select_weights_file(path: Path) -> Path:
    if (path / RECORD_FILENAME).is_file():
        candidates = [select_weights(open_run(path))]
    else:
        candidates = [path, *(path / name for name in _FINAL_MODEL_FILENAMES)]
    if file := next(filter(Path.is_file, candidates), None):
        return file
    raise RecipeError(f"{path} is not a run, a Keras file or a caffemodel")
