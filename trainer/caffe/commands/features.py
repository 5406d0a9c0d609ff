"""Caffe's `extract_features`: the values of named blobs, in one LMDB for each."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from datatools.formats.caffe_pb2 import Datum
from datatools.formats.lmdb_reader import DATA_FILE
from datatools.formats.lmdb_writer import LmdbWriter
from datatools.utils import filesystem
from trainer.caffe.commands.glog import log_glog
from trainer.caffe.net import definitions
from trainer.caffe.net.blobs import format_shape
from trainer.caffe.net.inference_net import Array, InferenceNet
from trainer.caffe.solver.weight_files import load_weights
from trainer.errors import RecipeError

_LOG_SOURCE = "extract_features.cpp:0"


def extract_features(
    weight_files: Sequence[str],
    net_filename: str,
    blob_names: Sequence[str],
    database_paths: Sequence[Path],
    batch_count: int,
) -> None:
    """Run the TEST phase of a net on its data layers, and store one Datum for each blob and sample.

    Args:
        weight_files: The caffemodels.
        net_filename: A prototxt with data layers.
        blob_names: The blobs to store.
        database_paths: A new LMDB for each blob. They appear only when all are complete.
        batch_count: The number of batches to run.

    Raises:
        RecipeError: A database exists, a blob is unknown, or the net has no data to read.
    """
    if not len(blob_names) == len(database_paths) == len(set(map(Path.resolve, database_paths))):
        raise RecipeError(
            f"expected a distinct database for each of the blobs {list(blob_names)}, but got "
            f"{list(map(str, database_paths))}"
        )
    for path in database_paths:
        if filesystem.path_exists(path):
            raise RecipeError(f"{path} already exists; remove it, or name another database")
    net = InferenceNet(
        definitions.read_inference_net(net_filename), partial(load_weights, locations=weight_files)
    )
    net.require_blobs(blob_names)
    if net.input_shapes:
        raise RecipeError(
            f"{net_filename} has no data for the inputs {list(net.input_shapes)}; give it a Data, "
            "ImageData or HDF5Data layer, or use `trainer predict`"
        )
    for name in blob_names:
        if len(shape := net.blob_shapes[name]) > 4:
            raise RecipeError(
                f'the blob "{name}" has shape {format_shape(shape)}, but a Datum has 3 axes at most'
            )
    log_glog("Extracting Features", _LOG_SOURCE)
    with ExitStack() as stack:
        staging_paths = []
        for path in database_paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            directory = tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent)
            staging_paths.append(Path(stack.enter_context(directory), path.name))
        _write_databases(net, blob_names, staging_paths, batch_count)
        for staging_path, path in zip(staging_paths, database_paths, strict=True):
            filesystem.fsync_path(staging_path / DATA_FILE)
            staging_path.rename(path)
            filesystem.fsync_path(path.parent)
    log_glog("Successfully extracted the features!", _LOG_SOURCE)


def _write_databases(
    net: InferenceNet, blob_names: Sequence[str], paths: Sequence[Path], batch_count: int
) -> None:
    record_counts = [0] * len(paths)
    with ExitStack() as stack:
        writers = [stack.enter_context(closing(LmdbWriter(path))) for path in paths]
        for batch_number in range(1, batch_count + 1):
            blobs = net.forward(blob_names)
            for index, name in enumerate(blob_names):
                values, start = (
                    list(map(_encode_datum, np.atleast_1d(blobs[name]))),
                    record_counts[index],
                )
                count = record_counts[index] = start + len(values)
                writers[index].write_records(
                    [b"%010d" % key for key in range(start, count)], values
                )
                if count // 1000 > start // 1000 or batch_number == batch_count:
                    log_glog(
                        f"Extracted features of {count} query images for feature blob {name}",
                        _LOG_SOURCE,
                    )


def _encode_datum(sample: Array) -> bytes:
    channels, height, width = (*sample.shape, 1, 1, 1)[:3]
    values = sample.ravel().tolist()
    return Datum(
        channels=channels, height=height, width=width, float_data=values
    ).SerializeToString()
