"""Reads lists, tables and class files as UTF-8 text."""

from contextlib import suppress
from pathlib import Path

from datatools.errors import DataError
from datatools.utils import file_types

MAX_TEXT_BYTES = 1 << 30


def read_lines(path: Path, expected_content: str) -> list[str]:
    """Read a UTF-8 file.

    Args:
        path: The file.
        expected_content: What the file should be, for messages: "a class file".

    Returns:
        Its lines, without line terminators.

    Raises:
        DataError: The file is too large, binary, or in another encoding.
    """
    is_too_large = path.stat().st_size > MAX_TEXT_BYTES
    if not is_too_large:
        with suppress(UnicodeDecodeError):
            text = path.read_text(encoding="utf-8-sig")
            if "\0" not in text:
                return text.split("\n")
    with path.open("rb") as file:
        head = file.read(file_types.HEAD_SIZE)
    if is_too_large and not file_types.identify_file_type(head):
        raise DataError(
            f"{path} is over the limit of {MAX_TEXT_BYTES >> 20:,} MiB for {expected_content}"
        )
    raise DataError(f"{path} {file_types.describe_non_text(head, expected_content)}")
