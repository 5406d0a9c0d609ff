"""Reads a run's copy of its solver, and finds the data files that have moved since."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from google.protobuf import text_format

from datatools.errors import DataError
from datatools.formats.lmdb_reader import is_lmdb
from datatools.storage.dataset import Records
from trainer.caffe.data.factory import get_source_settings
from trainer.caffe.proto import text_parser
from trainer.caffe.proto.net_pb2 import Layer, Solver
from trainer.caffe.solver.recipe import SolverRecipe, read_solver
from trainer.runs.directory import get_recipe_copy_path
from trainer.runs.locations import Relocation, list_relocations
from trainer.runs.record import Run


def read_stored_solver(run: Run, roots: Sequence[Path] = ()) -> SolverRecipe:
    """Read a run's solver, and update its data layers' paths to the files' current locations.

    Args:
        run: A solver's run.
        roots: Directories to search first.
    """
    recipe = read_solver(get_recipe_copy_path(run))
    for layer in _iterate_layers(recipe.solver):
        if get_source_settings(layer) is not None:
            _relocate_layer(layer, run, roots)
    return recipe


def digest_solver(source: bytes) -> str:
    """Compute a stored solver's SHA-256, without its paths: fingerprints identify the files."""
    solver = text_parser.read_prototxt(
        Path("solver.prototxt"), Solver(), text_parser.UnsupportedFeatures(), source
    )
    solver.ClearField("weights")
    for layer in _iterate_layers(solver):
        if layer.transform_param.mean_file:
            layer.transform_param.mean_file = "mean"
        if layer.type == "Data":
            layer.data_param.source = ""
        if layer.type == "ImageData":
            layer.image_data_param.source = layer.image_data_param.root_folder = ""
        if layer.type == "HDF5Data":
            layer.hdf5_data_param.source = layer.hdf5_data_param.root_folder = ""
    return hashlib.sha256(text_format.MessageToString(solver).encode()).hexdigest()


def _iterate_layers(solver: Solver) -> Iterator[Layer]:
    for net in (solver.train_net_param, *solver.test_net_param):
        yield from net.layer


def _relocate_layer(layer: Layer, run: Run, roots: Sequence[Path]) -> None:
    settings = get_source_settings(layer)
    assert settings is not None
    source = Path(settings.source)
    relocations = list(list_relocations(source, run, roots))
    if layer.type != "Data":
        relocations = [
            relocation for relocation in relocations if relocation.apply(source).is_file()
        ]
    elif len(relocations) > 1:
        relocations = [
            relocation
            for relocation in relocations
            if _is_run_database(relocation.apply(source), run)
        ] or relocations
    relocation = relocations[0] if relocations else Relocation(source, source)
    settings.source = str(relocation.apply(source))
    if layer.type == "ImageData":
        # The root is a string prefix of each name, so its last component may be partial.
        root = Path(layer.image_data_param.root_folder + "_")
        layer.image_data_param.root_folder = str(relocation.apply(root))[:-1]
    if layer.type == "HDF5Data":
        root = Path(layer.hdf5_data_param.root_folder)
        layer.hdf5_data_param.root_folder = str(relocation.apply(root))
    if layer.transform_param.mean_file:
        mean = Path(layer.transform_param.mean_file)
        candidates = (
            [relocation, *list_relocations(mean, run, roots)] if relocation.source != source else []
        )
        paths = (
            candidate.apply(mean) for candidate in candidates or list_relocations(mean, run, roots)
        )
        layer.transform_param.mean_file = str(next(filter(Path.is_file, paths), mean))


def _is_run_database(path: Path, run: Run) -> bool:
    with suppress(DataError):
        return is_lmdb(path) and Records(path, None).fingerprint in run.data.fingerprints.values()
    return False
