"""The index of an archive's members, its limits, and the reading of one member."""

import lzma
import os
import struct
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from tarfile import TarError
from typing import IO, NamedTuple
from zipfile import BadZipFile

from isal import isal_zlib

from datatools.errors import ContentError, DataError
from datatools.images import file_io
from datatools.sources.file_listing import MAX_DIRECTORY_DEPTH
from datatools.utils.virtual_paths import Directory, Member

MAX_EXPANDED_BYTES = 4 << 40
MAX_MEMBER_COUNT = 20_000_000
MAX_COMPRESSION_RATIO = 200
RATIO_EXEMPT_BYTES = 256 << 20  # an archive that expands to less may have any ratio

CORRUPTION_ERRORS = (
    *(BadZipFile, TarError, EOFError, OSError, NotImplementedError, struct.error),
    *(isal_zlib.error, zlib.error, lzma.LZMAError, zstd.ZstdError),
)
# The lengths of the name and the extra field, which end a zip member's local header.
_LOCAL_HEADER = struct.Struct("<26xHH")


class ArchiveState(NamedTuple):
    """Identifies the content of an archive, for the cache of converted sources."""

    path: str
    size: int
    modified_ns: int


class ArchivedFile(NamedTuple):
    """A member of a zip or of a plain tar. A worker process reads it without an index."""

    archive: ArchiveState
    member: Member

    def read_content(self) -> bytes:
        offset, size, stored_size, crc, is_deflated = self.member
        file_io.check_file_size("the file", max(size, stored_size))
        try:
            descriptor = os.open(self.archive.path, file_io.OPEN_FLAGS)
            try:
                os.lseek(descriptor, offset, os.SEEK_SET)
                if crc is not None:
                    lengths = _LOCAL_HEADER.unpack(os.read(descriptor, _LOCAL_HEADER.size))
                    os.lseek(descriptor, sum(lengths), os.SEEK_CUR)
                content = os.read(descriptor, stored_size)
            finally:
                os.close(descriptor)
            if is_deflated:
                content = isal_zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, size + 1)
        except CORRUPTION_ERRORS as error:
            raise ContentError("the file", f"is damaged in its archive ({error})") from None
        if len(content) != size or crc not in (None, isal_zlib.crc32(content)):
            raise ContentError("the file", "is damaged in its archive (wrong size or CRC)")
        return content


class Archive(ABC):
    """The members of an archive by name. No member's name is ever used as a path on disk.

    Attributes:
        path: The archive.
        root: Its top directory.
        is_sequential: Members must be read with `read_member`, which is fast in offset order only.
    """

    is_sequential = False

    def __init__(self, path: Path) -> None:
        status = path.stat()
        self.path = path
        self.root: Directory = {}
        self.state = ArchiveState(str(path.resolve()), status.st_size, status.st_mtime_ns)
        self._member_count = 0
        self._directories: dict[str, Directory] = {}

    @abstractmethod
    def open_member(self, member: Member) -> IO[bytes]:
        """Open a member as a seekable stream."""

    @abstractmethod
    def read_member(self, member: Member) -> bytes:
        """Return the content of a member, or raise `DataError` if the archive is damaged."""

    def close(self) -> None:  # noqa: B027
        """Release the open file, if there is one. The next read opens it again."""

    def discard_index(self) -> None:
        """Free the directory tree. Members that the caller has kept can still be read."""
        self.root, self._directories = {}, {}

    def _add_member(self, name: str, node: Member | None) -> None:
        """Add a file, or a directory if `node` is None. A file replaces one with its name."""
        self._member_count += 1
        if self._member_count > MAX_MEMBER_COUNT:
            raise DataError(f"{self.path} is over the limit of {MAX_MEMBER_COUNT:,} members")
        name = name.replace("\\", "/")
        parent, _, filename = name.rpartition("/") if node else (name, "", "")
        if (directory := self._directories.get(parent)) is None:
            directory = self._directories[parent] = self._create_directory(parent)
        if node and filename:
            previous = directory.get(filename)
            # `tar --update` appends a new version. Zip tools disagree on which copy counts.
            if isinstance(previous, dict) or (previous and node.crc != previous.crc):
                raise DataError(f'{self.path} has several members named "{name}"; rename one')
            directory[filename] = node

    def _create_directory(self, name: str) -> Directory:
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts:
            raise DataError(
                f'{self.path} has a member in "{name[:200]}", which is outside the archive. '
                "Create the archive from inside the directory that holds the images."
            )
        if len(parts) > MAX_DIRECTORY_DEPTH:
            raise DataError(
                f"{self.path} is over the limit of {MAX_DIRECTORY_DEPTH} nested directories"
            )
        directory = self.root
        for part in parts:
            if not isinstance(child := directory.setdefault(part, {}), dict):
                raise DataError(f'{self.path} has several members named "{part}"; rename one')
            directory = child
        return directory


def check_expanded_size(path: Path, archive_bytes: int, expanded_bytes: int) -> None:
    """Raise `DataError` if an archive's content is over the limit of size or of ratio."""
    if expanded_bytes > MAX_EXPANDED_BYTES:
        raise DataError(
            f"{path} expands to more than the limit of {MAX_EXPANDED_BYTES >> 40} TiB. "
            "Convert it in parts, with --append."
        )
    if expanded_bytes > max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * archive_bytes):
        raise DataError(
            f"{path} expands from {archive_bytes:,} to at least {expanded_bytes:,} bytes, over the "
            f"limit of {MAX_COMPRESSION_RATIO} times its size. If you trust it, unpack it first."
        )


@contextmanager
def translate_corruption_errors(path: object) -> Iterator[None]:
    """Raise a decompressor's error as a `DataError` that names the file at `path`."""
    try:
        yield
    except CORRUPTION_ERRORS as error:
        raise DataError(
            f"{path} is truncated, damaged or in an unsupported format ({error}). "
            "Copy or create it again."
        ) from None
