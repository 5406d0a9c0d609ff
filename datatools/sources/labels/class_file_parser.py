"""Parses the syntaxes of class files: plain names, labelled lines, tables and JSON."""

import ast
import csv
import re
from pathlib import Path
from typing import NamedTuple

from datatools.errors import DataError
from datatools.sources.labels.names import normalize_class_name

_LABEL = r'"?(?P<label>\d{1,9})(?:[.,]0+)?"?'
_DELIMITER = r"\s*[,;:|=\t]\s*"
_DELIMITED_LINES = (
    re.compile(rf"{_LABEL}{_DELIMITER}(?P<name>.+)"),
    re.compile(rf"(?P<name>.+?){_DELIMITER}{_LABEL}"),
)
_SPACE_SEPARATED_LINES = (
    re.compile(rf"{_LABEL}[.)]?\s+(?:[-\N{{EN DASH}}]\s+)?(?P<name>.+)"),
    re.compile(rf"(?P<name>.+?)\s+(?:[-\N{{EN DASH}}]\s+)?{_LABEL}"),
)
_PADDING = re.compile(r"^[\s,;|]+|[\s,;|]+$")
_CLASS_WORD = r"(label|class|category|categorie|species|breed|synset|sign|display|target)(e?s)?"
_NAME_HEADING = re.compile(rf"(?i)({_CLASS_WORD}[ _-]?)?(names?|description)")
_INDEX_HEADING = re.compile(
    rf"(?i)({_CLASS_WORD}[ _-]?)?(id|index|idx|number|num|no\.?|nr\.?|code|wnid)"
)
_CLASS_HEADING = re.compile(rf"(?i){_CLASS_WORD}|(class|category)[ _-]?labels?")
_COUNT_HEADING = re.compile(r"(?i).*(count|total|images|samples|frequency|size|weight).*")
_MAX_TITLE_LINES = 5


class ClassEntry(NamedTuple):
    """One class as the file defines it."""

    name: str
    label: int | None = None
    aliases: tuple[str, ...] = ()  # other text on its line, which labels may use instead of `name`


def parse_class_entries(path: Path, raw_lines: dict[int, str]) -> list[ClassEntry]:
    """Detect the syntax of a class file and parse it.

    Args:
        path: The file, for messages.
        raw_lines: Its lines that are not blank, by line number.

    Returns:
        The entries in file order. Either all of them have a label or none has.

    Raises:
        DataError: A line lacks its label or name, or could be either a title or a class.
    """
    if entries := _parse_python_literal("\n".join(raw_lines.values())):
        return entries
    lines = {number: _PADDING.sub("", line) for number, line in raw_lines.items()}
    lines = {
        number: line
        for number, line in lines.items()
        if line.strip('",; ') and not re.match(r"#+(\s|$)|sep=", line)
    }
    header_number = next((n for n in list(lines)[:_MAX_TITLE_LINES] if _is_header(lines[n])), 0)
    if header_number:
        header = lines[header_number]
        lines = {n: line for n, line in lines.items() if n > header_number and line != header}
        table_lines = {number: raw_lines[number] for number in lines}
        if entries := _parse_table(path, raw_lines[header_number], table_lines):
            return entries
    for pattern in (*_DELIMITED_LINES, *_SPACE_SEPARATED_LINES):
        if entries := _parse_labelled_lines(path, lines, pattern):
            return entries
    line_numbers = list(lines)
    # Counting a title as a class would shift every label.
    numbers_after_gap = [number for number in line_numbers[1:] if number - 1 not in lines]
    if len(line_numbers) > 2 and numbers_after_gap == line_numbers[1:2]:
        raise DataError(
            f'{path} line {line_numbers[0]}: "{lines[line_numbers[0]]}" is followed by the only '
            "empty line, and may be a title or a class. Remove it, or the empty line."
        )
    return [ClassEntry(_strip_quotes(line)) for line in lines.values()]


def _parse_python_literal(text: str) -> list[ClassEntry]:
    """Parse a JSON or Python list of names, or a mapping between labels and names."""
    if not text.startswith(("[", "{")):
        return []
    try:
        literal = ast.literal_eval(text)
    except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:
        return []
    if isinstance(literal, list):
        return [ClassEntry(normalize_class_name(str(name))) for name in literal]
    entries = []
    for key, value in literal.items() if isinstance(literal, dict) else ():
        label, name = (value, key) if isinstance(value, int) else (key, value)
        name = " ".join(map(str, name)) if isinstance(name, list) else str(name)
        name = normalize_class_name(name)
        if str(label).isdecimal():
            entries.append(ClassEntry(name, int(label)))
        else:
            entries.append(ClassEntry(name, aliases=(str(label),)))
    return entries if len({entry.label is None for entry in entries}) == 1 else []


def _is_header(line: str) -> bool:
    # Alone on a line, these are more often class names than headings.
    if line.lower() in ("target", "id", "index", "sign", "display", "no", "number", "code"):
        return False
    patterns = (_NAME_HEADING, _INDEX_HEADING, _CLASS_HEADING)

    def is_heading(cell: str) -> bool:
        return any(pattern.fullmatch(cell.strip('": ')) for pattern in patterns)

    cells = re.split(r"[,;|\t]", line)
    if all(map(is_heading, cells)) or all(map(is_heading, line.split())):
        return True
    # A table may have unrecognized columns too.
    heading_count = sum(is_heading(cell) or bool(_COUNT_HEADING.fullmatch(cell)) for cell in cells)
    return any(map(is_heading, cells)) and heading_count > 1


def _parse_table(path: Path, header_line: str, lines: dict[int, str]) -> list[ClassEntry]:
    """Parse the rows below a header of several columns, or return [] if they are not a table."""
    delimiter = max(",;|\t", key=header_line.count)

    def split_cells(line: str) -> list[str]:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        return [cell.strip() for cell in cells]

    header = split_cells(header_line)
    rows = {line_number: split_cells(line) for line_number, line in lines.items()}
    if len(header) < 2 or any(len(cells) != len(header) for cells in rows.values()):
        return []
    numeric_columns, text_columns = [], []
    for column in range(len(header)):
        values = [cells[column] for cells in rows.values() if cells[column]]
        if 2 * sum(bool(re.fullmatch(_LABEL, value)) for value in values) > len(values):
            if not _COUNT_HEADING.fullmatch(header[column]):
                numeric_columns.append(column)
        elif values:
            text_columns.append(column)
    if not text_columns:
        return []
    name_column = max(
        text_columns,
        key=lambda column: (
            bool(_NAME_HEADING.fullmatch(header[column])),
            not _INDEX_HEADING.fullmatch(header[column]),
        ),
    )
    label_column = max(
        numeric_columns,
        key=lambda column: (
            bool(_CLASS_HEADING.match(header[column])),
            bool(_INDEX_HEADING.fullmatch(header[column])),
        ),
        default=None,
    )
    entries = []
    for line_number, cells in rows.items():
        match = None if label_column is None else re.fullmatch(_LABEL, cells[label_column])
        if not cells[name_column] or (label_column is not None and not match):
            raise DataError(
                f'{path} line {line_number}: "{lines[line_number]}" needs a label and a name'
            )
        label = int(match["label"]) if match else None
        aliases = tuple(cells[column] for column in text_columns if column != name_column)
        entries.append(ClassEntry(cells[name_column], label, aliases))
    return entries


def _parse_labelled_lines(
    path: Path, lines: dict[int, str], pattern: re.Pattern[str]
) -> list[ClassEntry]:
    """Parse lines of a label and a name, or return [] if `pattern` does not describe them."""
    matches = {n: match for n, line in lines.items() if (match := pattern.fullmatch(line))}
    entries = [
        ClassEntry(_strip_quotes(match["name"]), int(match["label"]), (match.string,))
        for match in matches.values()
    ]
    if (len(matches) < 2 and len(matches) < len(lines)) or 2 * len(matches) < len(lines):
        return []
    labels = {int(match["label"]) for match in matches.values()}
    if pattern in _SPACE_SEPARATED_LINES and labels:
        # The numbers in "Stage 1", "2 stars" and "Boeing 737" are part of the names.
        stem_count = len({entry.name.lower().removesuffix("s") for entry in entries})
        is_sequence = min(labels) <= 1 and max(labels) <= 2 * len(labels)
        if not is_sequence or 2 * stem_count <= len(entries) or 2 * len(labels) <= len(entries):
            return []
    for line_number, line in lines.items():
        # A line above the first label is a title, unless it could be the name of label 0.
        is_title = line_number < min(matches) and (0 in labels or pattern in _DELIMITED_LINES)
        if line_number not in matches and not is_title:
            raise DataError(
                f'{path} line {line_number}: "{line}" has no label, but the other names do. Give '
                "it one, or remove the line."
            )
    return entries


def _strip_quotes(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "\"'":
        return cell[1:-1].replace('""', '"').strip()
    return cell if cell.count('"') % 2 == 0 else cell.strip('"')
