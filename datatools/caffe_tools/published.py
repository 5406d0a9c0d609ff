"""`convert_mnist_data` and `convert_cifar_data`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from datatools.caffe_tools import databases
from datatools.download.catalog import CATALOG
from datatools.errors import DataError
from datatools.sources.catalog import archives
from datatools.sources.catalog.layouts import LAYOUTS, FileLayout
from datatools.utils.environment import StrPath

_RECORDS_PER_CIFAR_FILE = 10_000


def convert_mnist_data(images: StrPath, labels: StrPath, db: StrPath, backend: str = "lmdb") -> int:
    """Store the IDX files `images` and `labels` in the new LMDB `db`.

    Returns:
        The number of records.

    Raises:
        DataError: A file is invalid, `db` exists, or `backend` is not "lmdb".
    """
    layout = LAYOUTS["idx"][0]
    pixels, label_values = layout.read_shard(
        archives.wrap_disk_file(Path(images)), archives.wrap_disk_file(Path(labels))
    )
    if not pixels.size:
        raise DataError(f"{images} has no images")
    return databases.write_databases(
        {Path(db): _iterate_chunks(layout, [(pixels, label_values)])}, backend
    )


def convert_cifar_data(folder: StrPath, out: StrPath, backend: str = "lmdb") -> int:
    """Store the CIFAR-10 binary files in `folder` as two new LMDBs in the directory `out`.

    Returns:
        The total number of records.

    Raises:
        DataError: A file is invalid, an LMDB exists, or `backend` is not "lmdb".
    """
    layout, class_count = LAYOUTS["cifar10"][0], len(CATALOG["cifar10"].classes)

    def read_cifar_file(name: str) -> tuple[NDArray[Any], NDArray[Any]]:
        path = Path(folder, name)
        pixels, labels = layout.read_shard(archives.wrap_disk_file(path))
        if len(labels) != _RECORDS_PER_CIFAR_FILE or labels.max() >= class_count:
            raise DataError(
                f"{path} is truncated or damaged: it has {len(labels):,} records with labels up to "
                f"{labels.max()}, and not {_RECORDS_PER_CIFAR_FILE:,} "
                f"with labels up to {class_count - 1}"
            )
        return pixels, labels

    splits = {
        Path(out, f"cifar10_{split}_lmdb"): _iterate_chunks(
            layout, (read_cifar_file(name) for (name,) in shards)
        )
        for split, shards in layout.shards.items()
    }
    return databases.write_databases(splits, backend)


def _iterate_chunks(
    layout: FileLayout, arrays: Iterable[tuple[NDArray[Any], NDArray[Any]]]
) -> Iterator[databases.RecordChunk]:
    start_index = 0
    for pixels, labels in arrays:
        for batch in layout.iterate_batches(pixels, labels, start_index):
            yield batch.keys, batch.values
        start_index += len(labels)
