"""`mean`: the mean image of any Caffe LMDB."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datatools.core.records import Batch
from datatools.core.statistics import MeanAccumulator, SplitStatistics
from datatools.errors import DataError
from datatools.formats import binaryproto
from datatools.formats.annotations import attach_annotations, read_annotations
from datatools.formats.lmdb_reader import is_lmdb, open_lmdb
from datatools.utils import filesystem
from datatools.utils.environment import StrPath
from datatools.utils.progress import Progress


def compute_lmdb_statistics(path: Path) -> SplitStatistics:
    statistics = SplitStatistics()
    for batch in attach_annotations(_read_batches_with_progress(path), read_annotations(path)):
        statistics.add_batch(batch)
    return statistics


def compute_lmdb_mean(path: Path) -> NDArray[np.float32]:
    """Return the C, H, W mean image, faster than `compute_lmdb_statistics`."""
    accumulator = MeanAccumulator()
    for batch in _read_batches_with_progress(path):
        accumulator.add_values(batch.pixels)
    return accumulator.compute_mean_image()


def _read_batches_with_progress(path: Path) -> Iterator[Batch]:
    reader = open_lmdb(path)
    with Progress(path.name, reader.count, " records") as progress:
        for batch in reader.iterate_batches():
            yield batch
            progress.advance(len(batch.keys))


def mean(lmdb: StrPath, out: StrPath | None = None) -> NDArray[np.float32]:
    """Compute the mean image of a Caffe LMDB.

    Args:
        lmdb: The database's path.
        out: A `.binaryproto` or `.npy` file to write the mean to.

    Returns:
        The mean as C, H, W, in the stored channel order.

    Raises:
        DataError: The database is invalid or has mixed shapes, or `out` has another suffix.
    """
    output_path = None if out is None else Path(out).expanduser()
    if output_path and output_path.suffix.lower() not in (".binaryproto", ".npy"):
        raise DataError(f"{output_path} must end in .binaryproto or .npy")
    as_npy = bool(output_path and output_path.suffix.lower() == ".npy")
    return write_mean(Path(lmdb).expanduser(), output_path, as_npy=as_npy)


def write_mean(lmdb: Path, output_path: Path | None, *, as_npy: bool) -> NDArray[np.float32]:
    """Compute and return the C, H, W mean, and write it atomically to any `output_path`."""
    if output_path and is_lmdb(output_path):
        raise DataError(f"{output_path} is a database; name another file for the mean")
    image = compute_lmdb_mean(lmdb)
    if output_path:
        with (
            filesystem.write_atomically(output_path) as temporary_path,
            temporary_path.open("wb") as stream,
        ):
            if as_npy:
                np.save(stream, image)
            else:
                stream.write(binaryproto.encode_mean(image))
    return image
