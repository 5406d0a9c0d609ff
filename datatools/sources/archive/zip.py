"""Indexes a zip archive."""

from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from datatools.errors import DataError
from datatools.sources.archive.base import (
    Archive,
    ArchivedFile,
    check_expanded_size,
    translate_corruption_errors,
)
from datatools.utils.virtual_paths import Member

_ENCRYPTED_FLAG = 1


class ZipArchive(Archive):
    """A zip archive. Its limits are checked on the central directory, before any data is read."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._zip_file: ZipFile | None = None
        with translate_corruption_errors(path), self._open_zip_file() as zip_file:
            infos = zip_file.infolist()
        check_expanded_size(path, self.state.size, sum(info.file_size for info in infos))
        for info in infos:
            if info.flag_bits & _ENCRYPTED_FLAG:
                raise DataError(f"{path} is encrypted. Unpack it with its password first.")
            is_deflated = info.compress_type == ZIP_DEFLATED
            self.is_sequential |= not is_deflated and info.compress_type != ZIP_STORED
            member = Member(
                info.header_offset, info.file_size, info.compress_size, info.CRC, is_deflated
            )
            self._add_member(info.filename, member)

    def _open_zip_file(self) -> ZipFile:
        # macOS and Linux write UTF-8 names without the flag that says so.
        try:
            return ZipFile(self.path, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            return ZipFile(self.path)

    def open_member(self, member: Member) -> IO[bytes]:
        with translate_corruption_errors(self.path):
            if not self._zip_file:
                self._zip_file = self._open_zip_file()
                self._infos = {info.header_offset: info for info in self._zip_file.infolist()}
            return self._zip_file.open(self._infos[member.offset])

    def read_member(self, member: Member) -> bytes:
        if not self.is_sequential:
            return ArchivedFile(self.state, member).read_content()
        with translate_corruption_errors(self.path), self.open_member(member) as stream:
            return stream.read(member.size)

    def close(self) -> None:
        if self._zip_file:
            self._zip_file.close()
        self._zip_file, self._infos = None, {}
