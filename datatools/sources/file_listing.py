"""Lists directories in sorted order, without system files and without conversion outputs."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from datatools.core.manifest import MANIFEST_FILENAME, read_manifest
from datatools.errors import DataError
from datatools.formats.lmdb_reader import is_lmdb
from datatools.formats.registry import list_manifest_entries
from datatools.utils.virtual_paths import VirtualEntry, scan_directory

MAX_DIRECTORY_DEPTH = 32

# A heuristic for telling a missing file from a header. Decoding identifies images by content.
IMAGE_SUFFIX = r"(?i)\.(jpe?g|jfif|png|bmp|gif|tiff?|webp|avif|hei[cf]|p[bgpn]m|jp2)"
FINAL_IMAGE_SUFFIX = re.compile(IMAGE_SUFFIX + "$")

_IGNORED_NAME = re.compile(
    r"\..*|~\$.*|.*~|.*:Zone\.Identifier|(eh)?thumbs(_vista)?\.db(:encryptable)?|desktop\.ini"
    r"|Icon\r|__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information|lost\+found",
    re.IGNORECASE | re.DOTALL,
)


def is_ignored_name(name: str) -> bool:
    """Whether `name` is that of a hidden or system file."""
    return bool(_IGNORED_NAME.fullmatch(name))


def list_entries(directory: str | Path) -> list[os.DirEntry[str] | VirtualEntry]:
    """Return the entries of `directory` by name, without hidden and system files."""
    entries = (e for e in scan_directory(directory) if not _IGNORED_NAME.fullmatch(e.name))
    return sorted(entries, key=attrgetter("name"))


def find_first_file(paths: Iterable[Path]) -> Path | None:
    """Return the first of `paths` that is a file, or None."""
    return next((path for path in paths if path.is_file()), None)


def list_source_subdirectories(directory: Path, output_directory: Path) -> list[Path]:
    """Return the subdirectories of `directory`, except the outputs of this or past conversions."""
    dataset_entries = list_dataset_entries(directory)
    paths = (
        directory / entry.name
        for entry in list_entries(directory)
        if entry.is_dir() and entry.name not in dataset_entries
    )
    return [path for path in paths if not _is_conversion_output(path, output_directory.resolve())]


def list_dataset_entries(directory: Path) -> list[str]:
    """Return the names that belong to the data set in `directory`, if there is one."""
    with suppress(DataError, OSError):
        return [MANIFEST_FILENAME, *list_manifest_entries(read_manifest(directory))]
    return []


def _is_conversion_output(path: Path, output_directory: Path) -> bool:
    """Whether `path` is an LMDB, a data set, or a parent of `output_directory` with only those."""
    if is_lmdb(path):
        return True
    if dataset_entries := list_dataset_entries(path):
        return all(entry.name in (*dataset_entries, "downloads") for entry in list_entries(path))
    if not output_directory.is_relative_to(path.resolve()):
        return False
    return all(
        entry.is_dir() and _is_conversion_output(Path(entry.path), output_directory)
        for entry in list_entries(path)
    )


def iterate_files(
    directory: str | Path, *, root: str = "", visited_directories: set[str] | None = None
) -> Iterator[str]:
    """Walk a directory recursively in sorted order, following symbolic links.

    Args:
        directory: The directory, relative to `root`.
        root: A prefix that ends with a separator, and is left out of the results.
        visited_directories: Receives the real path of each directory that is read or linked into.

    Returns:
        The path of each file, starting with `directory`. Hidden and system files are left out.

    Raises:
        DataError: A link forms a cycle, or the nesting exceeds `MAX_DIRECTORY_DEPTH`.
    """
    visited = set() if visited_directories is None else visited_directories

    def walk_directory(relative_path: str, ancestors: list[Path]) -> Iterator[str]:
        path, real_path = root + relative_path, Path(root, relative_path).resolve()
        if real_path in ancestors:
            raise DataError(f"{path} is a link to a directory that contains it; remove the link")
        if len(ancestors) > MAX_DIRECTORY_DEPTH:
            raise DataError(f"{path} is over the limit of {MAX_DIRECTORY_DEPTH} nested directories")
        visited.add(str(real_path))
        for entry in list_entries(path):
            if entry.is_dir():
                yield from walk_directory(f"{relative_path}/{entry.name}", [*ancestors, real_path])
            else:
                if entry.is_symlink():
                    visited.add(os.path.realpath(entry).rpartition(os.sep)[0])
                yield f"{relative_path}/{entry.name}"

    return walk_directory(str(directory), [])
