"""The registry of storage formats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from datatools.core.manifest import MEAN_FILENAME, Manifest

if TYPE_CHECKING:
    from datatools.core.records import Batch, Source


class SplitWriter(Protocol):
    """Writes the batches of one split, in key order."""

    def write_batch(self, batch: Batch) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class StorageFormat:
    entry_template: str  # the name of the file or directory that holds a split
    create_writer: Callable[[Path, str, Source], SplitWriter]  # takes its path, split and source


# Writers are imported on use, so that `info` and `--lmdb` load no more than they need.
def _create_lmdb_writer(path: Path, split: str, source: Source) -> SplitWriter:
    from datatools.formats.lmdb_writer import LmdbWriter

    return LmdbWriter(path)


def _create_npz_writer(path: Path, split: str, source: Source) -> SplitWriter:
    from datatools.formats.npz import NpzWriter

    return NpzWriter(path, split, source)


def _create_image_directory_writer(path: Path, split: str, source: Source) -> SplitWriter:
    from datatools.formats.image_directory import ImageDirectoryWriter

    return ImageDirectoryWriter(path, split, source)


STORAGE_FORMATS = {
    "lmdb": StorageFormat("{name}_{split}_lmdb", _create_lmdb_writer),
    "npz": StorageFormat("{name}.npz", _create_npz_writer),
    "folders": StorageFormat("{name}_images", _create_image_directory_writer),
}


def get_entry_name(storage_format: str, dataset_name: str, split: str) -> str:
    """Return the name of the file or directory that holds `split` in `storage_format`."""
    return STORAGE_FORMATS[storage_format].entry_template.format(name=dataset_name, split=split)


def get_annotation_names(dataset_name: str, split: str) -> tuple[str, str]:
    """Return the names of a split's target LMDB and of its group file."""
    return f"{dataset_name}_{split}_targets_lmdb", f"{dataset_name}_{split}_groups.txt"


def list_entry_names(dataset: Manifest | Source, storage_formats: Sequence[str]) -> list[str]:
    """List the files and directories of a data set, except its manifest."""
    names = []
    for split in dataset.splits:
        names += [get_entry_name(name, dataset.name, split) for name in storage_formats]
        targets_name, groups_name = get_annotation_names(dataset.name, split)
        if "lmdb" in storage_formats and not dataset.target.is_class:
            names.append(targets_name)
        if dataset.group_column:
            names.append(groups_name)
    return [*dict.fromkeys(names), MEAN_FILENAME]


def list_manifest_entries(manifest: Manifest) -> list[str]:
    """Like `list_entry_names`, for the known formats that `manifest` lists."""
    return list_entry_names(
        manifest,
        [name for name in manifest.stored_as if name in STORAGE_FORMATS],
    )
