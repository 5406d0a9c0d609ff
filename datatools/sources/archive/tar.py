"""Indexes a tar archive, plain or compressed."""

import bz2
import io
import lzma
import posixpath
import tarfile
from collections.abc import Callable
from compression import zstd
from pathlib import Path
from typing import IO, Any

from isal import igzip

from datatools.errors import DataError
from datatools.sources.archive.base import (
    CORRUPTION_ERRORS,
    Archive,
    check_expanded_size,
    translate_corruption_errors,
)
from datatools.utils.progress import Progress
from datatools.utils.virtual_paths import Member, find_node

MAX_HEADER_BYTES = 16 << 20  # of one member, with its long name and extended attributes
_CHUNK_BYTES = 1 << 20
_MAX_CACHED_MEMBER_BYTES = 32 << 20
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": igzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}


def _find_decompressor(path: Path) -> Callable[[Any], Any] | None:
    with path.open("rb") as file:
        head = file.read(8)
    return next((value for key, value in _DECOMPRESSORS.items() if head.startswith(key)), None)


def is_tar(path: Path) -> bool:
    """Whether the file at `path` starts with a tar header, once decompressed."""
    decompressor = _find_decompressor(path)
    try:
        with path.open("rb") as file:
            header = (decompressor(file) if decompressor else file).read(tarfile.BLOCKSIZE)
        tarfile.TarInfo.frombuf(header, "utf-8", "surrogateescape")
    except EOFError:  # the decompressor reads ahead; indexing then reports the truncation
        return True
    except CORRUPTION_ERRORS:
        return False
    return True


class TarArchive(Archive):
    """A tar archive. Each member's size is checked before its data is decompressed.

    Args:
        path: The archive.
        max_member_count: If set, only this many members are indexed, to identify the layout.
    """

    def __init__(self, path: Path, max_member_count: int | None = None) -> None:
        super().__init__(path)
        self._max_member_count = max_member_count
        self._decompressor = _find_decompressor(path)
        self.is_sequential = self._decompressor is not None
        self._stream: IO[bytes] | None = None
        self._cached_member: tuple[Member, bytes] | None = None
        with translate_corruption_errors(path), self._open_stream() as stream:
            links = self._scan_members(stream)
            if max_member_count:
                return
            self._check_trailer(stream)
        for name, target in links:
            node = find_node(self, f"{path}/{target}")
            if not isinstance(node, Member):
                raise DataError(
                    f'{path}: "{name}" is a link to "{target}", which is not a file in the '
                    "archive. Create the archive with tar --dereference."
                )
            self._add_member(name, node)

    def _open_stream(self) -> IO[bytes]:
        stream: IO[bytes] = (self._decompressor or (lambda path: path.open("rb")))(self.path)
        return stream

    def _scan_members(self, stream: IO[bytes]) -> list[tuple[str, str]]:
        """Add the files and directories. Return the name and the target of each link."""
        links, header_stream = [], _HeaderStream(stream)
        tar_file: Any = tarfile.TarFile(fileobj=header_stream, encoding="utf-8", stream=True)  # type: ignore[arg-type]
        with Progress(f"listing {self.path.name}", None, " files") as progress:
            while info := tar_file.next():
                header_stream.byte_count = 0
                check_expanded_size(self.path, self.state.size, info.offset_data + info.size)
                if info.isdir():
                    self._add_member(info.name, None)
                elif info.isfile() and not info.issparse():
                    self._add_member(info.name, Member(info.offset_data, info.size, info.size))
                elif info.issym() or info.islnk():
                    parent = posixpath.dirname(info.name) if info.issym() else ""
                    links.append((info.name, posixpath.join(parent, info.linkname)))
                else:
                    raise DataError(f'{self.path}: "{info.name}" is not a regular file; remove it')
                progress.advance(1)
                if self._member_count == self._max_member_count:
                    return links
        # tarfile ends silently at a header that is missing or invalid.
        if header_stream.last_block != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("a header is missing or invalid")
        return links

    def _check_trailer(self, stream: IO[bytes]) -> None:
        """Read to the end, which is where a decompressor compares the checksum."""
        while chunk := stream.read(_CHUNK_BYTES):
            check_expanded_size(self.path, self.state.size, stream.tell())
            if chunk.count(0) < len(chunk):
                raise tarfile.ReadError("data follows the end of the archive")

    def open_member(self, member: Member) -> IO[bytes]:
        if member.size > _MAX_CACHED_MEMBER_BYTES:
            return io.BufferedReader(_MemberStream(self._open_stream(), member))
        # Several readers inspect one file, and each would decompress the archive up to it.
        if not self._cached_member or self._cached_member[0] != member:
            self._cached_member = member, self.read_member(member)
        return io.BytesIO(self._cached_member[1])

    def read_member(self, member: Member) -> bytes:
        with translate_corruption_errors(self.path):
            if self._stream and self.is_sequential and self._stream.tell() > member.offset:
                self.close()
            self._stream = self._stream or self._open_stream()
            self._stream.seek(member.offset)
            return self._stream.read(member.size)

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None


class _HeaderStream:
    """Limits what tarfile reads for one header, whose declared size it would otherwise trust."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell
        self.byte_count = 0
        self.last_block = b""

    def read(self, size: int) -> bytes:
        self.byte_count += size
        if self.byte_count > MAX_HEADER_BYTES:
            raise tarfile.ReadError(f"a header is over the limit of {MAX_HEADER_BYTES >> 20} MiB")
        self.last_block = self._stream.read(size)
        return self.last_block


class _MemberStream(io.RawIOBase):
    """The range of `stream` that holds one member."""

    def __init__(self, stream: IO[bytes], member: Member) -> None:
        self._stream, self._member, self._position = stream, member, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._member.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._stream.seek(self._member.offset + self._position)
        content = self._stream.read(max(0, min(len(buffer), self._member.size - self._position)))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def close(self) -> None:
        self._stream.close()
        super().close()
