"""Reads plain files, gzip files and archive members into memory, without extracting to disk."""

import gzip
import io
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from tarfile import TarError, TarFile
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from isal import igzip, isal_zlib

from datatools.errors import DataError

# The largest published file, CIFAR-100's training split, has 155 MB.
MAX_FILE_BYTES = 512 << 20
_CHUNK_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b\x08"
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
_CORRUPTION_ERRORS = (EOFError, gzip.BadGzipFile, isal_zlib.error, zlib.error, TarError, BadZipFile)


@dataclass(frozen=True)
class SourceFile:
    """The file at `path`, or a member of the archive at `path`."""

    location: str  # identifies it in messages
    path: Path
    member_content: memoryview | None = None

    def read_content(self) -> memoryview:
        """Return the content, decompressed if it starts with gzip's magic number.

        Raises:
            DataError: The content is corrupt, or larger than `MAX_FILE_BYTES`.
        """
        content = self.member_content
        if content is not None and content[:3] != _GZIP_MAGIC:
            return content
        stream = self.path.open("rb") if content is None else io.BytesIO(content)
        with _translate_corruption_errors(self.location), stream:
            return _read_within_limit(_decompress_if_gzip(stream), self.location)


def normalize_filename(name: str) -> str:
    """Remove the differences that unpacking tools introduce: case, `.gz`, and `.idx` for `-idx`."""
    return name.lower().removesuffix(".gz").replace(".idx", "-idx")


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_ARCHIVE_SUFFIXES)


def wrap_disk_file(path: Path) -> SourceFile:
    """Return the `SourceFile` of a file that is not in an archive."""
    return SourceFile(str(path), path)


def read_archive_members(path: Path, filenames: Collection[str]) -> list[tuple[str, SourceFile]]:
    """Read selected members of an archive into memory.

    Args:
        path: A zip or tar archive.
        filenames: The normalized filenames to read, from any directory of the archive.

    Returns:
        Each matching member with its normalized filename.

    Raises:
        DataError: The archive is corrupt, has too many matches, or exceeds `MAX_FILE_BYTES`.
    """
    members: list[tuple[str, SourceFile]] = []

    def read_if_requested(member_path: str, open_member: Callable[[], IO[bytes] | None]) -> None:
        name = normalize_filename(PurePosixPath(member_path).name)
        if name in filenames and (stream := open_member()):
            if len(members) >= 2 * len(filenames):
                raise DataError(f"{path} holds several copies; unpack it and name one directory")
            location = f"{member_path} in {path}"
            members.append((name, SourceFile(location, path, _read_within_limit(stream, location))))

    with _translate_corruption_errors(str(path)), path.open("rb") as file:
        if path.suffix.lower() == ".zip":
            with ZipFile(file) as zip_file:
                for zip_info in zip_file.infolist():
                    if not zip_info.is_dir():
                        read_if_requested(zip_info.filename, partial(zip_file.open, zip_info))
        else:
            stream = _decompress_if_gzip(file)
            with TarFile(fileobj=stream) as tar_file:
                for tar_info in tar_file:
                    if tar_info.isfile():
                        read_if_requested(tar_info.name, partial(tar_file.extractfile, tar_info))
            _read_within_limit(stream, str(path))  # gzip checks its CRC only at the end
    return members


def _decompress_if_gzip(stream: IO[bytes]) -> IO[bytes]:
    is_gzip = stream.read(3) == _GZIP_MAGIC
    stream.seek(0)
    return igzip.IGzipFile(fileobj=stream) if is_gzip else stream


def _read_within_limit(stream: Any, location: str) -> memoryview:
    # Only the pages that are written use memory. NumPy requests huge pages, which fill much faster
    # than those of `bytes`.
    buffer, size = np.empty(MAX_FILE_BYTES + 1, np.uint8), 0
    while byte_count := stream.readinto(buffer[size : size + _CHUNK_BYTES]):
        size += byte_count
    if size > MAX_FILE_BYTES:
        raise DataError(f"{location} is over the limit of {MAX_FILE_BYTES >> 20} MiB for one file")
    buffer.resize(size, refcheck=False)
    return buffer.data


@contextmanager
def _translate_corruption_errors(location: str) -> Iterator[None]:
    try:
        yield
    except _CORRUPTION_ERRORS as error:
        raise DataError(f"{location} is truncated or damaged ({error}). Get it again.") from None
