"""Splits the lines of a list or a table into rows of cells."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from datatools.errors import DataError
from datatools.images.file_io import locate_file
from datatools.sources.file_listing import IMAGE_SUFFIX

Row = tuple[int, list[str]]  # a line number, and the cells without surrounding whitespace

CSV_SEPARATORS = ("\t", ",", ";", "|")
# Runs of whitespace as separators: the last in a line (as in a Caffe list), the first, or all.
LAST_WHITESPACE, FIRST_WHITESPACE, ALL_WHITESPACE = "last", "first", "all"
# All whitespace after the image's extension, so that the path may contain spaces.
WHITESPACE_AFTER_PATH = "after path"
_PATH_END = re.compile(IMAGE_SUFFIX + r'"?(?=\s|$)')
SAMPLE_ROW_COUNT = 100  # the number of rows from which the layout is detected


@dataclass(frozen=True)
class Table:
    """The rows of a table whose path column is known."""

    path: Path
    header: list[str]
    path_column: int
    value_columns: list[int]  # the other columns that hold values
    sample_rows: list[Row]  # the first rows of data
    read_rows: Callable[[], list[Row]]
    group_column: int | None = None

    @cached_property
    def rows(self) -> list[Row]:
        """All rows of data. A sample of a sorted table would show one class only."""
        return self.read_rows()

    def get_heading(self, column: int) -> str:
        return get_cell(self.header, column)

    def get_column_values(self, column: int) -> list[str]:
        """Return the cells of a column that are not empty."""
        return [value for _, cells in self.rows if (value := get_cell(cells, column))]

    def format_column_name(self, column: int) -> str:
        heading = self.get_heading(column)
        return f'column "{heading}"' if heading else f"column {column + 1}"


def get_cell(cells: Sequence[str], column: int) -> str:
    """Return a cell of a row, or "" if the row ends before `column`."""
    return cells[column] if column < len(cells) else ""


def iterate_rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Split lines into cells.

    Args:
        path: The file, for messages.
        lines: Its lines.
        separator: One of `CSV_SEPARATORS`, or one of the whitespace separators.

    Yields:
        The rows that are not empty.

    Raises:
        DataError: The lines are not valid CSV.
    """
    if separator not in CSV_SEPARATORS:
        split_line = str.rsplit if separator == LAST_WHITESPACE else str.split
        max_splits = -1 if separator == ALL_WHITESPACE else 1
        for line_number, line in enumerate(lines, 1):
            if separator == WHITESPACE_AFTER_PATH:
                cells = _split_after_path(line.strip())
            else:
                cells = split_line(line.strip(), None, max_splits)
            if cells:
                if '"' in line:
                    cells = [cell.strip('"') for cell in cells]
                yield line_number, cells
        return
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    line_number = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{path} line {line_number} is not CSV; is a quote left open? {error}"
        ) from None


def _split_after_path(line: str) -> list[str]:
    if not line.startswith("# ") and (match := _PATH_END.search(line)):
        return [line[: match.end()], *line[match.end() :].split()]
    return line.split()


def is_comment_row(cells: list[str], root: str) -> bool:
    """Whether a row starts with `#` and is not the path of a file under `root`."""
    return (
        cells[0].startswith("#")
        and not locate_file(root + cells[0])
        and (cells[0][1:2] in ("", " ", "#") or len(cells) == 1)
    )
