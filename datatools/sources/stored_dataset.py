"""Reads a data set that `convert` stored earlier."""

from dataclasses import replace
from pathlib import Path

from datatools.core.manifest import MANIFEST_FILENAME, MEAN_FILENAME, read_manifest
from datatools.sources.base import ReaderContext, SplitIndexes
from datatools.sources.file_listing import list_source_subdirectories
from datatools.sources.lmdb import index_lmdb
from datatools.storage.dataset import open_dataset
from datatools.storage.transaction import recover_transaction
from datatools.utils.filesystem import is_file


class StoredDatasetReader:
    """Reads the LMDBs of a directory that has a manifest and a mean image."""

    supported_options = frozenset({"channels"})

    def matches(self, path: Path, context: ReaderContext) -> bool:
        if not path.is_dir():
            return False
        recover_transaction(path)
        if not all(is_file(path / name) for name in (MANIFEST_FILENAME, MEAN_FILENAME)):
            return False
        # An image directory that was converted into itself is still read as an image directory.
        is_own_source = read_manifest(path).source.startswith(str(path.resolve()))
        return not (is_own_source and list_source_subdirectories(path, context.output_directory))

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        dataset = open_dataset(path)
        lmdb_paths = {split: dataset.get_lmdb_path(split) for split in dataset.manifest.splits}
        return {
            split: replace(index_lmdb(lmdb_path, context.channels), manifest=dataset.manifest)
            for split, lmdb_path in lmdb_paths.items()
        }
