"""Reads an image file by a name that may have been written on another system."""

import os
import stat
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from datatools.errors import ContentError
from datatools.utils import virtual_paths

MAX_FILE_BYTES = 1 << 30
# Without O_NONBLOCK, opening a named pipe would block indefinitely.
OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class EmbeddedFile(Protocol):
    """An image file inside another file. It is picklable, so that a worker process can read it."""

    def read_content(self) -> bytes:
        """Return the file's bytes, or raise `ContentError`."""


class LoadedFile(NamedTuple):
    """An image file whose bytes are in memory."""

    content: bytes

    def read_content(self) -> bytes:
        return self.content


# An image file's path, a serialized Datum, H, W, C pixels in RGB order, or an embedded file.
type ImageInput = str | bytes | np.ndarray[Any, Any] | EmbeddedFile


def locate_file(path: str) -> str | None:
    """Return the existing file for `path` or None, allowing for backslashes and Unicode forms."""
    return next(filter(virtual_paths.is_file, list_path_spellings(path)), None)


def list_path_spellings(path: str) -> Iterator[str]:
    """Yield `path`, and then the forms that it may have on this system."""
    normalized_path = path.replace("\\", "/").replace("\N{NO-BREAK SPACE}", " ")
    candidates = (
        path,
        normalized_path,
        *(unicodedata.normalize(form, normalized_path) for form in ("NFC", "NFD")),
    )
    # A list is UTF-8 even where the locale is not.
    return (os.fsdecode(form.encode(errors="surrogateescape")) for form in candidates)


def check_file_size(subject: str, size: int) -> None:
    """Raise `ContentError` if `size` is over `MAX_FILE_BYTES`."""
    if size > MAX_FILE_BYTES:
        raise ContentError(
            subject, f"is over the limit of {MAX_FILE_BYTES >> 20:,} MiB for one file"
        )


def read_file(path: str) -> bytes:
    """Return the bytes of the file at `path`, or of the one that `locate_file` finds.

    Raises:
        ContentError: The file is missing, unreadable, not regular, or over `MAX_FILE_BYTES`.
    """
    try:
        try:
            descriptor = os.open(path, OPEN_FLAGS)
        except FileNotFoundError, UnicodeEncodeError:
            descriptor = os.open(locate_file(path) or path, OPEN_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise ContentError(path, "is not a file")
            check_file_size(path, status.st_size)
            return os.read(descriptor, status.st_size)
        finally:
            os.close(descriptor)
    except FileNotFoundError, NotADirectoryError, UnicodeEncodeError:
        raise ContentError(path, "does not exist") from None
    except OSError as error:
        raise ContentError(path, f"cannot be read ({error.strerror})") from None
