"""Finds the files of a catalog data set, which may be compressed, archived or nested."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from datatools.download.catalog import CATALOG, CatalogEntry
from datatools.download.checksums import has_expected_checksum
from datatools.errors import DataError
from datatools.sources.catalog import archives
from datatools.sources.catalog.archives import SourceFile
from datatools.sources.catalog.layouts import LAYOUTS, FileLayout
from datatools.utils.filesystem import path_exists

_MAX_SEARCH_DEPTH = 3

_NamedFile = tuple[str, SourceFile]  # with its normalized filename


@dataclass(frozen=True)
class DatasetFiles:
    """One complete copy of a catalog data set."""

    layout: FileLayout
    files: dict[str, SourceFile]  # by the filenames of `layout`
    is_verified: bool = False  # whether the published checksums match


def find_dataset_files(entry: CatalogEntry, search_path: Path) -> DatasetFiles:
    """Search for a complete copy of a catalog data set.

    Args:
        entry: The data set.
        search_path: A directory, or a zip or tar archive.

    Returns:
        The least deeply nested copy.

    Raises:
        DataError: No copy is complete, two copies differ, or the files are another data set's.
    """
    if not path_exists(search_path):
        raise DataError(f"{search_path} does not exist")
    if search_path.is_file() and not archives.is_archive(search_path):
        raise DataError(
            f"{search_path} is not a zip or tar archive; name the directory that contains it"
        )
    paths: list[Path] = []
    archive_errors: list[DataError] = []
    # The search is breadth-first, so that its depth limit never changes which copy is used.
    for level in _iterate_files_by_depth(search_path) if search_path.is_dir() else [[search_path]]:
        paths += level
        if published_paths := _find_files_by_checksum(entry, paths):
            return open_published_files(entry, published_paths)
        dataset_files = _match_layout(entry, _iterate_unarchived_files(entry, paths))
        dataset_files = dataset_files or _search_archives(entry, level, archive_errors)
        if dataset_files:
            _reject_other_datasets(entry, {file.path for file in dataset_files.files.values()})
            return dataset_files
    if archive_errors:
        raise archive_errors[0]
    present_names = {name for name, _ in _iterate_unarchived_files(entry, paths)}
    closest_layout = max(
        LAYOUTS[entry.layout], key=lambda layout: len(present_names & set(layout.filenames))
    )
    missing_names = ", ".join(n for n in closest_layout.filenames if n not in present_names)
    raise DataError(f"{search_path} has no complete copy of {entry.name}: it lacks {missing_names}")


def open_published_files(entry: CatalogEntry, paths: list[Path]) -> DatasetFiles:
    """Open files whose checksums have been verified.

    Args:
        entry: The data set.
        paths: One archive, or the files of the entry's first edition in its order.

    Returns:
        The files of the matching layout.

    Raises:
        DataError: The files do not match any layout of `entry`.
    """
    named_files: Iterable[_NamedFile]
    if len(paths) == 1:
        named_files = archives.read_archive_members(paths[0], _get_expected_filenames(entry))
    else:
        names = (archives.normalize_filename(file.name) for file in entry.editions[0])
        named_files = zip(names, map(archives.wrap_disk_file, paths), strict=True)
    if dataset_files := _match_layout(entry, named_files):
        return replace(dataset_files, is_verified=True)
    raise DataError(f"{paths[0]} does not hold the files of {entry.name}")


def _iterate_files_by_depth(root: Path) -> Iterator[list[Path]]:
    """Yield the files in `root`, then those one level down, for `_MAX_SEARCH_DEPTH` levels."""
    directories = [root]
    for _ in range(_MAX_SEARCH_DEPTH):
        paths = sorted(
            path
            for directory in directories
            for path in directory.iterdir()
            if not path.name.startswith((".", "__MACOSX"))
        )
        yield [path for path in paths if path.is_file()]
        directories = [path for path in paths if path.is_dir() and os.access(path, os.R_OK)]


def _get_expected_filenames(entry: CatalogEntry) -> set[str]:
    return {name for layout in LAYOUTS[entry.layout] for name in layout.filenames}


def _find_files_by_checksum(entry: CatalogEntry, paths: list[Path]) -> list[Path] | None:
    """Return the paths of the first edition whose published files are all among `paths`."""
    for edition in entry.editions:
        matches = [
            next((path for path in paths if has_expected_checksum(path, file)), None)
            for file in edition
        ]
        if all(matches):
            return [path for path in matches if path]
    return None


def _iterate_unarchived_files(entry: CatalogEntry, paths: list[Path]) -> Iterator[_NamedFile]:
    expected_names = _get_expected_filenames(entry)
    for path in paths:
        if (name := archives.normalize_filename(path.name)) in expected_names:
            yield name, archives.wrap_disk_file(path)


def _search_archives(
    entry: CatalogEntry, paths: list[Path], errors: list[DataError]
) -> DatasetFiles | None:
    """Search the archives among `paths`, and append the errors of damaged ones to `errors`."""
    named_files = []
    for path in filter(archives.is_archive, paths):
        try:
            named_files += archives.read_archive_members(path, _get_expected_filenames(entry))
        except DataError as error:  # raised only if no other copy is found
            errors.append(error)
    return _match_layout(entry, named_files)


def _match_layout(entry: CatalogEntry, named_files: Iterable[_NamedFile]) -> DatasetFiles | None:
    """Select the first layout whose files are all present. Files of one name must be equal."""
    copies = defaultdict(list)
    for name, file in named_files:
        copies[name].append(file)
    for layout in LAYOUTS[entry.layout]:
        if not all(name in copies for name in layout.filenames):
            continue
        for first, *others in (copies[name] for name in layout.filenames):
            for other in others:
                if bytes(other.read_content()) != bytes(first.read_content()):
                    raise DataError(
                        f"{first.location} and {other.location} differ, and either could be "
                        f"{entry.name}. Name a directory or archive that holds only one."
                    )
        return DatasetFiles(layout, {name: copies[name][0] for name in layout.filenames})
    return None


def _reject_other_datasets(entry: CatalogEntry, paths: set[Path]) -> None:
    """Reject files with another entry's checksum. MNIST and its variants share their filenames."""
    for other in CATALOG.values():
        for file in (file for edition in other.editions for file in edition):
            for path in paths:
                if other.name != entry.name and has_expected_checksum(path, file):
                    raise DataError(f"{path} is a file of {other.name}, not of {entry.name}")
