"""Stores a split's targets and groups beside its image LMDB.

A Datum has one integer label. Other targets are therefore a second LMDB with the same keys, whose
Datums hold K x 1 x 1 floats, which a second `Data` layer reads in Caffe. Groups are a text file
with one name for each record.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datatools.core.annotations import Annotations
from datatools.core.manifest import Manifest, read_manifest
from datatools.core.records import Batch
from datatools.errors import DataError
from datatools.formats import datum, registry
from datatools.formats.lmdb_reader import open_lmdb
from datatools.formats.lmdb_writer import LmdbWriter


class TargetWriter:
    """Writes the target LMDB of one split."""

    def __init__(self, path: Path) -> None:
        self._writer = LmdbWriter(path)

    def write_batch(self, batch: Batch) -> None:
        values = datum.encode_batch(batch.targets[:, :, None, None], batch.labels)
        self._writer.write_records(batch.keys, values)

    def close(self) -> None:
        self._writer.close()


class GroupWriter:
    """Writes the group file of one split."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("w", encoding="utf-8", newline="\n")

    def write_batch(self, batch: Batch) -> None:
        if batch.annotations.groups is not None:
            self._file.writelines(f"{name}\n" for name in batch.annotations.groups)

    def close(self) -> None:
        self._file.close()


def read_annotations(lmdb_path: Path) -> Annotations:
    """Read the targets and groups that a data set stores for one of its image LMDBs.

    Args:
        lmdb_path: Any LMDB. One that no manifest lists has no annotations.

    Returns:
        The annotations of all its records, in key order.

    Raises:
        DataError: The target LMDB or the group file is missing or does not match the records.
    """
    for path in (lmdb_path, lmdb_path.resolve()):  # either one may be a symbolic link
        if owner := _find_owning_split(path):
            manifest, split = owner
            targets_name, groups_name = registry.get_annotation_names(manifest.name, split)
            return Annotations(
                None
                if manifest.target.is_class
                else _read_targets(path.with_name(targets_name), path, len(manifest.target.names)),
                _read_groups(path.with_name(groups_name), path) if manifest.group_column else None,
            )
    return Annotations()


def attach_annotations(batches: Iterable[Batch], annotations: Annotations) -> Iterator[Batch]:
    """Yield consecutive batches, each with its rows of `annotations`."""
    start = 0
    for batch in batches:
        stop = start + len(batch.keys)
        yield replace(batch, annotations=annotations.select_rows(slice(start, stop)))
        start = stop


def iterate_annotated_batches(lmdb_path: Path) -> Iterator[Batch]:
    """Yield every record of an LMDB, with any targets and groups that are stored for it."""
    return attach_annotations(open_lmdb(lmdb_path).iterate_batches(), read_annotations(lmdb_path))


def _find_owning_split(lmdb_path: Path) -> tuple[Manifest, str] | None:
    with suppress(DataError, OSError):
        manifest = read_manifest(lmdb_path.parent)
        for split in manifest.splits:
            if registry.get_entry_name("lmdb", manifest.name, split) == lmdb_path.name:
                return manifest, split
    return None


def _read_targets(path: Path, image_lmdb_path: Path, width: int) -> NDArray[np.float32]:
    reader, image_reader = open_lmdb(path), open_lmdb(image_lmdb_path)
    if reader.count != image_reader.count or any(
        key != image_key
        for key, image_key in zip(reader.iterate_keys(), image_reader.iterate_keys(), strict=True)
    ):
        raise DataError(
            f"{path} does not have the keys of {image_lmdb_path}. Convert the data set again."
        )
    targets = np.concatenate([batch.pixels for batch in reader.iterate_batches()])
    if targets.shape[1:] != (width, 1, 1) or targets.dtype != np.float32:
        raise DataError(
            f"{path} does not hold {width} floats in each record. Convert the data set again."
        )
    return targets[:, :, 0, 0]


def _read_groups(path: Path, image_lmdb_path: Path) -> NDArray[np.object_]:
    try:
        names = path.read_text(encoding="utf-8").splitlines()
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {path}: {error}. Convert the data set again.") from None
    if len(names) != (record_count := open_lmdb(image_lmdb_path).count):
        raise DataError(
            f"{path} has {len(names):,} lines for {record_count:,} records. Convert the data set "
            "again."
        )
    return np.array(names, object)
