"""The CSV file of label corrections, which `trainer label-errors` writes and `--relabel` reads."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from datatools.core.splits import SPLITS, parse_split_name
from datatools.errors import DataError
from datatools.sources.labels.names import match_class_names
from datatools.sources.labels.numbers import parse_number
from datatools.sources.table.headings import LABEL_HEADING, PATH_HEADING, SPLIT_HEADING
from datatools.sources.table.rows import CSV_SEPARATORS, SAMPLE_ROW_COUNT, get_cell, iterate_rows
from datatools.sources.text_files import read_lines
from datatools.utils.formatting import format_truncated_list

ACTIONS = RELABEL, KEEP, DROP = "relabel", "keep", "drop"

_MAX_LISTED_CLASSES = 8
_HEADINGS = {
    "split": SPLIT_HEADING,
    "index": re.compile("index", re.IGNORECASE),
    "path": PATH_HEADING,
    "label": LABEL_HEADING,
    "new_label": re.compile(r"new[ _-]?(label|class)", re.IGNORECASE),
    "suggested_label": re.compile(r"suggested[ _-]?label", re.IGNORECASE),
    "action": re.compile("action", re.IGNORECASE),
}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# The cells that a spreadsheet would not read as text, which get a leading apostrophe.
_NON_TEXT_CELL = re.compile(
    r"\s*[-=+@'\uff1d\uff0b\uff0d\uff20].*"  # a formula, or what looks escaped already
    r"|(?!(0|[1-9]\d{0,8})\Z)[.($]?\d[-+\d\s.,:/%e)]*"  # a number or a date, but no small integer
    rf"|\d+[-\s]{_MONTH}|{_MONTH}[-\s]?\d+|true|false",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True, kw_only=True)
class Correction:
    """One row of the file. It has a `path`, or a `split` and an `index`, or all three.

    Attributes:
        location: The file and line, for messages.
        split: The record's split.
        index: The record's index in that split.
        path: The record's file, relative to the source.
        label: The label that the record must have now, if the row has one.
        action: One of `ACTIONS`.
        new_label: The label to store if the action is `relabel`, and otherwise None.
    """

    location: str
    split: str | None
    index: int | None
    path: str | None
    label: int | None
    action: str
    new_label: int | None


def format_row(cells: Iterable[str | float | None]) -> str:
    """Return CSV cells without a line terminator, in which a spreadsheet reads text as text."""
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_STRINGS, lineterminator="").writerow(
        f"'{cell}" if isinstance(cell, str) and _NON_TEXT_CELL.fullmatch(cell) else cell
        for cell in cells
    )
    return buffer.getvalue()


def read_corrections(path: Path, classes: Sequence[str]) -> list[Correction]:
    """Read and validate a corrections file. docs/label-errors.md describes its columns.

    Args:
        path: The file.
        classes: The class names of the data set, in label order.

    Raises:
        DataError: The file is missing or has no header, or a row is invalid.
    """
    if not path.is_file():
        raise DataError(f"--relabel {path} is not a file")
    lines = read_lines(path, "a CSV file of corrections")
    separator, header_line, header = _find_header(path, lines)
    columns = _find_columns(header)
    for name, indices in columns.items():
        if len(indices) > 1:
            headings = " and ".join(f'"{header[index]}"' for index in indices)
            raise DataError(f"{path} has several columns for {name}: {headings}. Keep one.")
    # Without another label column, `label` is the new label and not the current one.
    new_label_name = next(filter(columns.get, ("new_label", "suggested_label")), "label")
    columns["new_label"] = columns.pop(new_label_name, [])
    rows = {
        f"{path} line {line_number}": {
            name: _unescape_cell(get_cell(cells, indices[0]))
            for name, indices in columns.items()
            if indices
        }
        for line_number, cells in iterate_rows(path, lines, separator)
        if line_number > header_line
        and cells != header
        and not (cells[0].startswith("#") and not any(cells[1:]))
    }
    names = {row.get(column, "") for row in rows.values() for column in ("label", "new_label")}
    labels_by_name = _match_labels(classes, names - {""})
    return [_parse_row(location, row, classes, labels_by_name) for location, row in rows.items()]


def _unescape_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NON_TEXT_CELL.fullmatch(cell[1:]) else cell


def _find_columns(header: list[str]) -> dict[str, list[int]]:
    columns = {
        name: [index for index, heading in enumerate(header) if pattern.fullmatch(heading)]
        for name, pattern in _HEADINGS.items()
    }
    # An exact heading wins over a synonym, as `path` does over `id`.
    return {
        name: [index for index in indices if header[index].lower() == name] or indices
        for name, indices in columns.items()
        if indices
    }


def _find_header(path: Path, lines: list[str]) -> tuple[str, int, list[str]]:
    """Return the separator, and the line number and the cells of the header."""
    for separator in CSV_SEPARATORS:
        rows = iterate_rows(path, lines[:SAMPLE_ROW_COUNT], separator)
        for line_number, cells in itertools.islice(rows, SAMPLE_ROW_COUNT):
            names = _find_columns(cells).keys()
            if names & {"path", "index"} and names - {"path", "index", "split"}:
                return separator, line_number, cells
    raise DataError(
        f"{path} has no header that names its columns. It needs path, or split and index, to "
        "identify each record, and new_label or action, as in: path,new_label"
    )


def _parse_integer(cell: str) -> int | None:
    """Parse a non-negative integer in any notation of a spreadsheet, or return None."""
    values = {parse_number(cell, decimal_mark) for decimal_mark in ".,"}
    integers = [int(x) for x in values if isinstance(x, float) and x.is_integer() and x >= 0]
    return integers[0] if len(integers) == 1 else None


def _match_labels(classes: Sequence[str], names: set[str]) -> dict[str, int]:
    labels = match_class_names(classes, names)
    for name in names - labels.keys():
        if (number := _parse_integer(name)) is not None and str(number) in classes:
            labels[name] = classes.index(str(number))
    return labels


def _parse_row(
    location: str, row: dict[str, str], classes: Sequence[str], labels_by_name: dict[str, int]
) -> Correction:
    def parse_label(column: str) -> int | None:
        if (name := row.get(column)) and name not in labels_by_name:
            raise DataError(
                f'{location}: "{name}" is not one of the classes '
                f"{format_truncated_list(classes, _MAX_LISTED_CLASSES)}. Correct it, or add the "
                f"class with --classes. To leave a record out, give it the action {DROP}."
            )
        return labels_by_name[name] if name else None

    split, index = parse_split_name(row.get("split", "")), _parse_integer(row.get("index", ""))
    action = row.get("action", "").lower() or RELABEL
    if row.get("split") and not split:
        raise DataError(f'{location}: split "{row["split"]}" is not one of {", ".join(SPLITS)}')
    if row.get("index") and index is None:
        raise DataError(f'{location}: index "{row["index"]}" is not an integer from 0')
    if not row.get("path") and (split is None or index is None):
        raise DataError(f"{location} names no record: it needs a path, or a split and an index")
    if action not in ACTIONS:
        raise DataError(f'{location}: action "{row["action"]}" is not one of {", ".join(ACTIONS)}')
    if action == RELABEL and not row.get("new_label"):
        raise DataError(f"{location} has no new label. Add one, or set its action to keep or drop.")
    return Correction(
        location=location,
        split=split,
        index=index,
        path=row.get("path") or None,
        label=parse_label("label"),
        action=action,
        new_label=parse_label("new_label") if action == RELABEL else None,
    )
