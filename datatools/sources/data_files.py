"""Finds the shards or array files of a source, and the split that each one's name gives."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from datatools.core.splits import parse_split_name
from datatools.errors import DataError
from datatools.sources.base import ReaderContext
from datatools.sources.file_listing import (
    FINAL_IMAGE_SUFFIX,
    iterate_files,
    list_dataset_entries,
    list_entries,
    list_source_subdirectories,
)
from datatools.utils.virtual_paths import get_disk_path

FilePredicate = Callable[[Path], bool]

_SAMPLE_FILE_COUNT = 64
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def split_words(name: str) -> list[str]:
    """Split a name such as `x_train`, `trainX` or `Xtrain` into lowercase words."""
    name = re.sub(r"(?i)\b([xy])(?=(train|val|test))", r"\1_", name)
    return [word.lower() for word in _WORD.findall(name)]


def find_split_word(name: str) -> str | None:
    """Return the split that the words of `name` give, if they give exactly one."""
    splits = set(map(parse_split_name, split_words(name))) - {None}
    return splits.pop() if len(splits) == 1 else None


def has_data_files(path: Path, context: ReaderContext, is_data_file: FilePredicate) -> bool:
    """Whether `path` is a data file, or a directory that has some and no class directories."""
    if not path.is_dir():
        return is_data_file(path)
    candidates = []
    for file in itertools.islice(_iterate_source_files(path, context), _SAMPLE_FILE_COUNT):
        if not FINAL_IMAGE_SUFFIX.search(file.name):
            candidates.append(file)
        elif file.parent != path:
            return False
    return any(map(is_data_file, candidates))


def list_data_files(path: Path, context: ReaderContext, is_data_file: FilePredicate) -> list[Path]:
    """Return the data files at `path`, with `part-2` before `part-10`.

    Raises:
        DataError: Another file has the extension of a data file, and may not be skipped.
    """
    if not path.is_dir():
        return [path]
    is_data_by_file = {file: is_data_file(file) for file in _iterate_source_files(path, context)}
    files = [file for file, is_data in is_data_by_file.items() if is_data]
    suffixes = {file.suffix for file in files} - {""}
    for file, is_data in is_data_by_file.items():
        if not is_data and file.suffix in suffixes:
            context.error_policy.handle_error(
                f"{file} is not in the format of {files[0]}; it may be an incomplete download"
            )
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), str(file)))


def group_files_by_split(
    path: Path, files: list[Path], context: ReaderContext
) -> dict[str | None, list[Path]]:
    """Group the `files` of the source at `path` by the split in their names or directories.

    Raises:
        DataError: Only some files name a split, or one split's files are in several directories.
    """
    groups: dict[str | None, list[Path]] = defaultdict(list)
    for file in files:
        groups[find_file_split(path, file)].append(file)
    if len(groups) > 1:
        for file in groups.pop(None, []):
            context.error_policy.handle_error(
                f"{file} does not have train, val or test in its name"
            )
    for first_file, *other_files in groups.values():
        if other := next((f for f in other_files if f.parent != first_file.parent), None):
            raise DataError(
                f"{first_file} and {other} may belong to different data sets. Give one directory "
                "as the source, or name each split: train=PATH val=PATH test=PATH"
            )
    return dict(groups)


def find_file_split(path: Path, file: Path) -> str | None:
    """Return the split in the name of `file`, or else in its directories below `path`."""
    return next(filter(None, map(find_split_word, reversed(file.relative_to(path).parts))), None)


def describe_files(files: Iterable[Path]) -> str:
    """Return text that changes whenever one of `files` does, for `SplitIndex.content_key`."""
    statuses = ((file, Path(get_disk_path(file)).stat()) for file in files)
    return repr([(file.name, status.st_size, status.st_mtime_ns) for file, status in statuses])


def _iterate_source_files(directory: Path, context: ReaderContext) -> Iterator[Path]:
    stored_names = list_dataset_entries(directory)
    for entry in list_entries(directory):
        if entry.is_file() and entry.name not in stored_names:
            yield directory / entry.name
    for subdirectory in list_source_subdirectories(directory, context.output_directory):
        yield from map(directory.with_segments, iterate_files(subdirectory))
