"""Detects the layout of a list or a table: its header, its first data line and its columns."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from datatools.errors import DataError
from datatools.sources.base import ReaderContext
from datatools.sources.file_listing import FINAL_IMAGE_SUFFIX
from datatools.sources.labels.numbers import is_number
from datatools.sources.table import label_columns
from datatools.sources.table.headings import (
    LABEL_HEADING,
    PATH_HEADING,
    ROW_NUMBER_HEADING,
    SPLIT_HEADING,
)
from datatools.sources.table.image_ids import ImageIdIndex
from datatools.sources.table.path_column import detect_path_column, has_image_path
from datatools.sources.table.rows import (
    CSV_SEPARATORS,
    FIRST_WHITESPACE,
    LAST_WHITESPACE,
    SAMPLE_ROW_COUNT,
    Row,
    Table,
    get_cell,
    is_comment_row,
    iterate_rows,
)
from datatools.sources.table.target_columns import ColumnSelection, select_columns
from datatools.utils.log import get_logger

logger = get_logger(__name__)


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    separator: str
    header: list[str]
    first_data_line: int
    path_column: int
    columns: ColumnSelection
    split_column: int | None
    column_count: int
    has_ids: bool  # whether any of the first paths lacks an extension

    @property
    def is_caffe_list(self) -> bool:
        return self.separator not in CSV_SEPARATORS and not self.columns.is_one_hot


def detect_layout(
    path: Path,
    lines: list[str],
    root: str,
    image_ids: ImageIdIndex | None,
    context: ReaderContext,
) -> TableLayout:
    """Detect the layout from the first rows.

    Args:
        path: The list or table.
        lines: Its lines.
        root: The prefix of the paths in it.
        image_ids: The images under `root`. None reads as Caffe's tools do: every path has its
            extension, and the value next to it is the label.
        context: The options that select columns.

    Returns:
        The layout.

    Raises:
        DataError: No column names images, or the label column is ambiguous.
    """
    if not any(line.strip() for line in lines):
        raise DataError(f"{path} is empty; it needs a line for each image")
    has_several_values = context.has_vector_targets or context.group_column is not None
    separator, path_column, has_ids = detect_path_column(
        path,
        lines,
        root,
        image_ids,
        has_several_values=has_several_values,
        image_column=context.image_column,
    )
    sample_rows = list(itertools.islice(iterate_rows(path, lines, separator), SAMPLE_ROW_COUNT))
    first_image_index = next(
        index
        for index, (_, cells) in enumerate(sample_rows)
        if has_image_path(cells, root)
        or (has_ids and image_ids and image_ids.find_filenames(get_cell(cells, path_column)))
    )
    leading_rows, data_rows = sample_rows[:first_image_index], sample_rows[first_image_index:]
    first_image_line = data_rows[0][0]
    header_line, header = _find_header_row(leading_rows, path_column, context)
    value_counts = Counter(n for _, cells in data_rows for n, cell in enumerate(cells) if cell)
    filled_columns = {n for n, count in value_counts.items() if 2 * count > len(data_rows)}
    named_split_columns = [n for n, text in enumerate(header) if SPLIT_HEADING.fullmatch(text)]

    def read_data_rows() -> list[Row]:
        return [
            (line, cells)
            for line, cells in iterate_rows(path, lines, separator)
            if line >= first_image_line and cells != header and not is_comment_row(cells, root)
        ]

    value_columns = sorted(filled_columns - {path_column, *named_split_columns})
    table = Table(path, header, path_column, value_columns, data_rows, read_data_rows)
    if image_ids is None:
        columns = ColumnSelection((_find_caffe_label_column(table, separator),))
    else:
        columns = _select_columns(table, separator, context)
    labels = columns.label_columns
    split_columns = (
        column
        for column in (*named_split_columns, *value_columns)
        if column not in (path_column, *labels, columns.group_column)
        and (
            column in named_split_columns
            or (image_ids and label_columns.is_split_column(table, column))
        )
    )
    first_data_line = _find_first_data_line(table, labels, leading_rows, header_line, has_ids)
    sample_paths = (get_cell(cells, path_column) for _, cells in data_rows)
    header = header if header_line < first_data_line else []
    if header and context.has_vector_targets:
        filled_columns = set()  # a cell beyond the header is the rest of an unquoted `1,5` or `a,b`
    last_column = max(*filled_columns, *labels, columns.group_column or 0, path_column)
    return TableLayout(
        separator=separator,
        header=header,
        first_data_line=first_data_line,
        path_column=path_column,
        columns=columns,
        split_column=next(split_columns, None),
        column_count=max(last_column + 1, len(header)),
        has_ids=not all(map(FINAL_IMAGE_SUFFIX.search, sample_paths)),
    )


def _has_known_heading(cells: list[str], path_column: int) -> bool:
    has_path_heading = PATH_HEADING.fullmatch(get_cell(cells, path_column))
    return bool(has_path_heading) or any(map(LABEL_HEADING.fullmatch, cells))


def _find_header_row(leading_rows: list[Row], path_column: int, context: ReaderContext) -> Row:
    """Return the header among the rows above the first image, or an empty row."""
    # pandas leaves the heading of its index empty.
    candidates = [
        (line_number, cells)
        for line_number, cells in leading_rows
        if sum(map(bool, cells)) > 1 or (not cells[0] and get_cell(cells, path_column))
    ]
    label_column = context.label_column or ""
    names = (label_column, *label_column.split(","), context.group_column or "")
    headings = {name.strip().casefold() for name in names} - {""}
    requested_rows = [row for row in candidates if headings.intersection(map(str.casefold, row[1]))]
    recognized_rows = [row for row in candidates if _has_known_heading(row[1], path_column)]
    uncommented_rows = [row for row in candidates if not row[1][0].startswith("#")]
    return (recognized_rows or requested_rows or uncommented_rows or [(0, [])])[-1]


def _find_caffe_label_column(table: Table, separator: str) -> int:
    if separator in (LAST_WHITESPACE, FIRST_WHITESPACE):
        return 1 - table.path_column
    columns = label_columns.find_columns_with_label_heading(table) or [
        column
        for column in table.value_columns
        if not (table.header and ROW_NUMBER_HEADING.fullmatch(table.get_heading(column)))
    ]
    if len(columns) != 1:
        raise DataError(
            f"{table.path} line {table.sample_rows[0][0]} is not a path and a label. Give the "
            'label column the heading "label".'
        )
    return columns[0]


def _select_columns(table: Table, separator: str, context: ReaderContext) -> ColumnSelection:
    is_caffe_list = (separator, table.path_column) == (LAST_WHITESPACE, 0)
    if is_caffe_list and context.label_column is None and not _has_known_heading(table.header, 0):
        return ColumnSelection((1,))
    if separator in (LAST_WHITESPACE, FIRST_WHITESPACE):
        table = replace(table, value_columns=[1 - table.path_column])
    return select_columns(table, context)


def _find_first_data_line(
    table: Table,
    label_indices: tuple[int, ...],
    leading_rows: list[Row],
    header_line: int,
    has_ids: bool,
) -> int:
    """Find where the data starts, so that a row with a misspelled path is not read as a title."""
    labels = {get_cell(cells, label_indices[0]) for _, cells in table.sample_rows}
    has_header = _has_known_heading(table.header, table.path_column)
    has_several_labels = len(label_indices) > 1
    for line_number, cells in leading_rows:
        name, label = get_cell(cells, table.path_column), get_cell(cells, label_indices[0])
        is_path_like = bool(re.search(r"\.[a-zA-Z]|^\S*/", name))
        if line_number == header_line and (has_header or (has_several_labels and not is_path_like)):
            continue
        is_below_header = has_header and line_number > header_line
        if (
            name
            and label
            and (
                label in labels
                or (is_below_header and has_ids)
                or (is_number(label) and (has_ids or is_path_like))
            )
        ):
            return line_number
        logger.info(f"{table.path} line {line_number} is read as a title or a header")
    return table.sample_rows[0][0]
