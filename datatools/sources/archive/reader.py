"""Reads a zip or tar archive as the directory that it would unpack to."""

import re
from collections.abc import Callable
from pathlib import Path

from datatools.core.splits import parse_split_name
from datatools.errors import DataError
from datatools.formats.lmdb_reader import is_lmdb
from datatools.sources import unlabelled
from datatools.sources.archive.mounting import (
    bind_members,
    find_archive,
    is_archive,
    mount_archive,
    reject_nested_archive,
)
from datatools.sources.arrays.containers import is_array_file
from datatools.sources.base import ReaderContext, SplitIndexes
from datatools.sources.columns import MissingLabelsError
from datatools.sources.file_listing import FINAL_IMAGE_SUFFIX, list_entries
from datatools.utils.formatting import format_truncated_list

_DOCUMENT_NAME = re.compile(r"(?i)(read_?me|licen[cs]e|notice|citation|copying)\b.*|.*\.(md|pdf)")
_TABLE_NAME = re.compile(r"(?i)(?!classes\.|metadata\.|_classes|sample_?subm).*\.(csv|tsv|txt)")

PathIndexer = Callable[[Path, ReaderContext], SplitIndexes]


class ArchiveReader:
    """Mounts an archive, and passes its content to the reader that matches it.

    Args:
        index_path: Indexes a path with the matching reader, and validates the options for it.
        supported_options: All options that some reader supports.
    """

    def __init__(self, index_path: PathIndexer, supported_options: frozenset[str]) -> None:
        self._index_path, self.supported_options = index_path, supported_options

    def matches(self, path: Path, context: ReaderContext) -> bool:
        return find_archive(path) is not None

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        with mount_archive(path) as (archive, member_path):
            if path == archive.path:
                splits = self._index_directory(_skip_wrapping_directories(member_path), context)
            else:
                _reject_lmdbs(member_path)
                splits = self._index_path(member_path, context)
        return {split: bind_members(index, archive) for split, index in splits.items()}

    def _index_directory(self, directory: Path, context: ReaderContext) -> SplitIndexes:
        _reject_lmdbs(directory)
        subdirectories, files = _list_content(directory)
        tables = [path for path in files if _TABLE_NAME.fullmatch(path.name)]
        has_classes = not all(unlabelled.CONTAINER_NAME.fullmatch(p.name) for p in subdirectories)
        has_metadata = any(path.name.startswith("metadata.") for path in files)
        if tables and not (has_classes or has_metadata or any(map(_is_data_file, files))):
            table_splits = {parse_split_name(path.stem): path for path in tables}
            if len(tables) == 1:
                return self._index_path(tables[0], context)
            if None not in table_splits and len(table_splits) == len(tables):
                return self._index_tables(table_splits, context)
            if subdirectories:
                raise DataError(f"{directory} has several tables. {_advise_table(tables)}")
        if not subdirectories:
            for file in files:
                if is_archive(file) and not is_array_file(file):
                    reject_nested_archive(file)
        try:
            return self._index_path(directory, context)
        except DataError as error:
            if not tables:
                raise
            raise type(error)(f"{error}\n{_advise_table(tables)}") from None

    def _index_tables(self, paths: dict[str | None, Path], context: ReaderContext) -> SplitIndexes:
        splits: SplitIndexes = {}
        for split, path in paths.items():
            try:
                splits[split], *other_indexes = self._index_path(path, context).values()
            except MissingLabelsError as error:
                if split == "train" or "train" not in paths:
                    raise
                context.error_policy.handle_error(f"the {split} split is unlabelled: {error}")
                continue
            if other_indexes:
                raise DataError(f"{path} has splits of its own. {_advise_table([path])}")
        return splits


def _is_data_file(path: Path) -> bool:
    return path.suffix in (".npy", ".npz", ".h5", ".hdf5", ".parquet")


def _advise_table(tables: list[Path]) -> str:
    paths = format_truncated_list(list(map(str, tables)), 4)
    return f"To convert a table in the archive, give its path as the source: {paths}"


def _list_content(directory: Path) -> tuple[list[Path], list[Path]]:
    """Return the subdirectories, and the files that are neither images nor documentation."""
    entries = list_entries(directory)
    return [directory / entry.name for entry in entries if entry.is_dir()], [
        directory / entry.name
        for entry in entries
        if entry.is_file()
        and not (_DOCUMENT_NAME.fullmatch(entry.name) or FINAL_IMAGE_SUFFIX.search(entry.name))
    ]


def _skip_wrapping_directories(root: Path) -> Path:
    directory = root
    while True:
        entries = [e for e in list_entries(directory) if not _DOCUMENT_NAME.fullmatch(e.name)]
        if len(entries) != 1 or not entries[0].is_dir():
            return directory
        child = directory / entries[0].name
        # Below the first level, a directory that has only images is the only class.
        if directory != root and not any(_list_content(child)):
            return directory
        directory = child


def _reject_lmdbs(path: Path) -> None:
    subdirectories = _list_content(path)[0] if path.is_dir() else []
    if lmdb_path := next(filter(is_lmdb, (path, *subdirectories)), None):
        raise DataError(f"{lmdb_path} is an LMDB, which must be a file on disk. Unpack it first.")
