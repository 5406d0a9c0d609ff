"""Selects a table's label column from the headings and the values of its columns."""

import re
import statistics
from collections.abc import Iterable

from datatools.core.splits import parse_split_name
from datatools.errors import DataError, OptionRequiredError
from datatools.sources.labels.parsing import parse_indicator
from datatools.sources.table.headings import LABEL_HEADING, ROW_NUMBER_HEADING
from datatools.sources.table.rows import Row, Table, get_cell
from datatools.utils.formatting import format_truncated_list
from datatools.utils.log import get_logger

logger = get_logger(__name__)

# Headings that also occur as class names or as coordinates.
_AMBIGUOUS_HEADING = re.compile(r"(?i)y|targets?")
_FLAG_HEADING = re.compile(r"(?i)is[ _-]?(train|val|test).*|k?fold")
_METADATA_WORD = re.compile(
    "width|height|w|h|x|y|depth|channels|size|bytes|kb|mb|area|resolution|dpi|ratio|format|ext"
    "|extension|date|time|timestamp|datetime|year|month|created|modified|age|weight|score"
    "|confidence|price|count|frame|k?fold|batch|patient|subject|user|author|photographer|sender"
    "|camera|session|source|licen[cs]e|url|path|file|filename|mask|hash|md5|sha1|sha256|checksum"
    "|uuid|caption|description|comments?|notes?|lat|lon|latitude|longitude|[xy](min|max)|bbox"
    "|remarks?|memo|rotation|orientation|angle|exposure|iso"
)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_INTEGER = re.compile(r"\+?(\d{1,18})([.,]0+)?")
_METADATA_VALUE = re.compile(r"\d{1,4}[-/.:]\d\d?[-/.:]\d.*|\w+://.*|.+\.[a-z]{3,4}|\d+ ?x ?\d+")
_MIN_ROWS_FOR_REPEATS = 8  # in fewer rows, real labels may all differ
_MAX_DISTINCT_FRACTION = 0.8
_MIN_ONE_HOT_FRACTION = 0.75
_SMALL_LABEL_LIMIT = 10
_MAX_LISTED_COLUMNS = 8


def find_requested_column(table: Table, requested_name: str, flag: str = "--label-column") -> int:
    """Find the column that an option selects.

    Args:
        table: The table.
        requested_name: A heading in any letter case, or else a column number from 1.
        flag: The option, for messages.

    Returns:
        The column's index.

    Raises:
        DataError: No column or several match, or it is the path column.
    """
    name = requested_name.strip()
    matches = [n for n, heading in enumerate(table.header) if heading == name] or [
        n for n, heading in enumerate(table.header) if heading.casefold() == name.casefold()
    ]
    column_count = max(len(cells) for _, cells in table.sample_rows)
    if not matches and name.isdecimal() and 1 <= int(name) <= column_count:
        matches = [int(name) - 1]
    if len(matches) != 1:
        headings = _format_headings(table, range(len(table.header)))
        raise DataError(
            f'{flag} "{requested_name}" matches {len(matches) or "no"} columns of '
            f"{table.path}, which has {f'the headings {headings}' if headings else 'no header'}. "
            f"Give {'a heading or ' if headings else ''}a column number from 1 to {column_count}."
        )
    if matches[0] == table.path_column:
        raise DataError(f'{flag} "{requested_name}" is the path column of {table.path}')
    return matches[0]


def select_label_columns(table: Table) -> tuple[int, ...]:
    """Select the column with a label heading, or else the one whose values look like labels.

    Args:
        table: The table.

    Returns:
        The index of the label column, or the indices of all columns of a one-hot table.

    Raises:
        OptionRequiredError: No column qualifies, or several do.
    """
    named_columns = find_columns_with_label_heading(table)
    if one_hot_columns := _find_one_hot_columns(table, named_columns):
        headings = _format_headings(table, one_hot_columns)
        logger.info(f"{table.path}: the labels are read from the one-hot columns {headings}")
        return one_hot_columns
    checks_values = not named_columns and (table.header or len(table.value_columns) == 1)
    rejections: dict[int, str] = {}
    for column in table.value_columns:
        if is_metadata_heading(table.get_heading(column)):
            rejections[column] = "is metadata by its heading"
        elif checks_values and (reason := _find_rejection_reason(table, column)):
            rejections[column] = reason
    candidates = named_columns or [n for n in table.value_columns if n not in rejections]
    if len(candidates) == 1:
        if not named_columns and len(table.value_columns) > 1:
            column_name = table.format_column_name(candidates[0])
            logger.info(f"{table.path}: the labels are read from {column_name}")
        return (candidates[0],)
    details = [table.format_column_name(column) for column in candidates] or [
        f"{table.format_column_name(column)} {reason}" for column, reason in rejections.items()
    ]
    detail_text = f": {format_truncated_list(details, _MAX_LISTED_COLUMNS)}" if details else ""
    raise OptionRequiredError(
        f"{table.path}: {'several columns' if candidates else 'no column'} could hold the label"
        f"{detail_text}. Choose one with --label-column and its heading or its number from 1, or "
        'give it the heading "label". For numbers such as ages or prices, pass --target-type '
        "regression; for tags, --target-type multilabel."
    )


def find_columns_with_label_heading(table: Table) -> list[int]:
    """Return the columns headed "label", or else those with a synonym such as "class"."""
    headings = {n: text.lower() for n, text in enumerate(table.header) if n != table.path_column}
    if "x" in headings.values():
        headings = {n: text for n, text in headings.items() if text != "y"}
    return [n for n, text in headings.items() if text == "label"] or [
        n for n, text in headings.items() if LABEL_HEADING.fullmatch(text)
    ]


def is_split_column(table: Table, column: int) -> bool:
    """Whether a column holds the names of several splits and nothing else."""
    if not all(parse_split_name(get_cell(cells, column)) for _, cells in table.sample_rows):
        return False
    splits = set(map(parse_split_name, set(table.get_column_values(column))))
    return None not in splits and len(splits) > 1


def list_possible_class_columns(table: Table) -> tuple[int, ...]:
    """Return the columns with a heading, except the path, row numbers and flags like `is_valid`."""
    return tuple(
        column
        for column, heading in enumerate(table.header)
        if heading
        and column not in (table.path_column, table.group_column)
        and not _FLAG_HEADING.fullmatch(heading)
        and not (column < table.path_column and ROW_NUMBER_HEADING.fullmatch(heading))
    )


def _format_headings(table: Table, columns: Iterable[int]) -> str:
    headings = [f'"{table.get_heading(column)}"' for column in columns]
    return format_truncated_list(headings, _MAX_LISTED_COLUMNS)


def _find_one_hot_columns(table: Table, named_columns: list[int]) -> tuple[int, ...]:
    """Return the class columns, or () if the table does not have one for each class."""
    columns = tuple(
        n for n in list_possible_class_columns(table) if _is_indicator_column(table.sample_rows, n)
    )
    if len(columns) < 2 or not set(named_columns) <= set(columns):
        return ()
    columns = tuple(column for column in columns if _is_indicator_column(table.rows, column))
    # Next to a single column of 0 and 1, columns that are mostly empty are remarks, not classes.
    filled_count = len(set(columns) & set(table.value_columns))
    invalid_rows = [
        (line_number, one_count)
        for line_number, cells in table.rows
        if (one_count := sum(bool(parse_indicator(get_cell(cells, n))) for n in columns)) != 1
    ]
    if len(columns) < 2 or (filled_count == 1 and (named_columns or invalid_rows)):
        return ()
    if not all(_AMBIGUOUS_HEADING.fullmatch(table.get_heading(n)) for n in named_columns):
        return columns if not invalid_rows and len(columns) > 2 else ()
    is_mostly_one_hot = 1 - len(invalid_rows) / len(table.rows) >= _MIN_ONE_HOT_FRACTION
    is_label_and_flag = bool(named_columns) and len(columns) == 2
    if not invalid_rows or (is_mostly_one_hot and not is_label_and_flag):
        return columns
    if not filled_count or (is_label_and_flag and not is_mostly_one_hot):
        return ()
    raise OptionRequiredError(
        f"{table.path} line {invalid_rows[0][0]} has a 1 in {invalid_rows[0][1]} of the columns "
        f"{_format_headings(table, columns)}. A one-hot table needs exactly one in each row. To "
        "read a single column as the label, pass --label-column with its heading. If the columns "
        "are tags, pass --target-type multilabel."
    )


def _is_indicator_column(rows: list[Row], column: int) -> bool:
    """Whether a column holds 0 and 1, apart from rare typos that are reported for their rows."""
    invalid_count = sum(parse_indicator(get_cell(cells, column)) is None for _, cells in rows)
    return invalid_count <= (len(rows) >= _MIN_ROWS_FOR_REPEATS) + len(rows) // 100


def is_metadata_heading(heading: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])", re.sub(r"\(.*\)", "", heading))
    words = [word.lower() for word in words if word.lower() not in ("id", "px")]
    # The last word is the noun: "image_width" is metadata, and "age_class" is not.
    return bool(
        (heading and ROW_NUMBER_HEADING.fullmatch(heading))
        or _FLAG_HEADING.fullmatch(heading)
        or any(map(_METADATA_WORD.fullmatch, words[-1:]))
    )


def _find_rejection_reason(table: Table, column: int) -> str | None:
    """Return why a column's values do not look like labels, or None if they do."""
    values = table.get_column_values(column)
    distinct_values = set(values)
    distinct_count = len(distinct_values)
    integers = [int(match[1]) for value in values if (match := _INTEGER.fullmatch(value))]
    is_integer = 2 * len(integers) >= len(values) > 0
    # An index is usual before the path. After it, 0, 1, 2 may be the labels of three images.
    min_row_count = 4 if column > table.path_column else 3
    is_consecutive = is_integer and integers == list(range(integers[0], integers[0] + len(values)))
    is_pandas_index = bool(table.header) and not table.get_heading(column)
    if is_consecutive and (len(values) >= min_row_count or is_pandas_index):
        return "holds row numbers"
    if len(values) >= _MIN_ROWS_FOR_REPEATS and (
        distinct_count > _MAX_DISTINCT_FRACTION * len(values)
    ):
        return f"has {distinct_count:,} different values in {len(values):,} rows"
    if is_integer:
        labels = set(integers)
        is_dense = min(labels) <= 1 and statistics.median_low(labels) <= 2 * len(labels)
        if is_dense or max(labels) < _SMALL_LABEL_LIMIT:
            return None
        return f"holds numbers from {min(labels):,} to {max(labels):,} that do not count classes"
    if 2 * sum(bool(_NUMBER.fullmatch(value)) for value in distinct_values) > distinct_count:
        return "holds numbers that are not class indices"
    if (
        2 * sum(bool(_METADATA_VALUE.fullmatch(value)) for value in distinct_values)
        > distinct_count
    ):
        return "holds dates, sizes or paths"
    return "holds the names of splits" if is_split_column(table, column) else None
