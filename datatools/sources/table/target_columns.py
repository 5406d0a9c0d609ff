"""Selects the columns of a table that hold its labels, by target type, and its groups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from datatools.core.targets import format_value_label
from datatools.errors import DataError, OptionRequiredError
from datatools.sources.base import ReaderContext
from datatools.sources.labels.names import casefold_class_name, normalize_class_name
from datatools.sources.labels.numbers import is_number
from datatools.sources.labels.parsing import parse_indicator
from datatools.sources.labels.tags import is_indicator_cell
from datatools.sources.labels.target_type import TAG_HEADING
from datatools.sources.table import label_columns
from datatools.sources.table.headings import ROW_NUMBER_HEADING
from datatools.sources.table.rows import Table, get_cell
from datatools.utils.formatting import format_truncated_list
from datatools.utils.log import get_logger

logger = get_logger(__name__)

ONE_HOT_REQUIREMENT = (
    "needs a 1 in one class column and 0 in the others, unless --target-type is multilabel"
)
_MAX_LISTED_COLUMNS = 8


@dataclass(frozen=True)
class ColumnSelection:
    """The indices of the selected columns."""

    label_columns: tuple[int, ...]
    group_column: int | None = None
    is_one_hot: bool = False  # whether the label columns are the classes of a `class` target

    def build_label(self, cells: Sequence[str], header: Sequence[str]) -> str:
        """Return the `SourceItem.label` of a row. It is "" for an invalid row of one-hot cells."""
        if not self.is_one_hot:
            return format_value_label(cells[column] for column in self.label_columns)
        nonzero_columns = [n for n in self.label_columns if parse_indicator(cells[n]) is not False]
        is_valid = len(nonzero_columns) == 1 and parse_indicator(cells[nonzero_columns[0]])
        return header[nonzero_columns[0]] if is_valid else ""

    def build_index_fields(self, path: Path, header: Sequence[str]) -> dict[str, Any]:
        """Return the fields of `SplitIndex` that follow from the headings of the table `path`."""
        names = tuple(normalize_class_name(get_cell(header, n)) for n in self.label_columns)
        fields: dict[str, Any] = {}
        if self.group_column is not None:
            fields["group_column"] = (
                get_cell(header, self.group_column) or f"{self.group_column + 1}"
            )
        if not self.is_one_hot:
            return fields | {"label_names": names if all(names) else ()}
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise DataError(f'{path} has several columns for the class "{repeated[0]}"; merge them')
        return fields | {"classes": names}


def select_columns(table: Table, context: ReaderContext) -> ColumnSelection:
    """Apply `--label-column`, `--target-type` and `--group-column` to a table.

    Args:
        table: The table.
        context: The settings of the conversion.

    Returns:
        The columns.

    Raises:
        DataError: An option matches no column, or the label columns are ambiguous.
    """
    group_column = None
    if context.group_column is not None:
        group_column = label_columns.find_requested_column(
            table, context.group_column, "--group-column"
        )
        value_columns = [column for column in table.value_columns if column != group_column]
        table = replace(table, value_columns=value_columns, group_column=group_column)
    if context.label_column is not None:
        return ColumnSelection(_find_requested_columns(table, context.label_column), group_column)
    if context.has_vector_targets:
        return ColumnSelection(_select_vector_columns(table, context), group_column)
    if context.target_type == "class" and len(table.value_columns) == 1:
        try:
            columns = label_columns.select_label_columns(table)
        except OptionRequiredError:  # its heading or its values do not look like classes
            columns = tuple(table.value_columns)
    else:
        columns = label_columns.select_label_columns(table)
    return ColumnSelection(columns, group_column, is_one_hot=len(columns) > 1)


def _find_requested_columns(table: Table, label_column: str) -> tuple[int, ...]:
    is_one_heading = label_column.strip().casefold() in map(str.casefold, table.header)
    names = [label_column] if is_one_heading else label_column.split(",")
    columns = tuple(label_columns.find_requested_column(table, name) for name in names)
    if len(set(columns)) < len(columns):
        raise DataError(f'--label-column "{label_column}" names a column more than once')
    return columns


def _select_vector_columns(table: Table, context: ReaderContext) -> tuple[int, ...]:
    is_regression = context.target_type == "regression"
    columns_by_heading = {casefold_class_name(text): n for n, text in enumerate(table.header)}
    expected_headings = list(map(casefold_class_name, context.target_names))
    if is_regression and expected_headings and set(expected_headings) <= set(columns_by_heading):
        return tuple(columns_by_heading[heading] for heading in expected_headings)
    if not table.header:
        columns = _select_unnamed_columns(table, is_regression=is_regression)
    else:
        columns = _find_numeric_columns(table) if is_regression else _find_tag_columns(table)
    names = [table.format_column_name(column) for column in columns]
    listed_names = format_truncated_list(names, _MAX_LISTED_COLUMNS)
    is_ambiguous = (
        len(columns) > 1
        and bool(table.header)
        and (is_regression or columns != _find_indicator_columns(table))
    )
    if is_ambiguous or not columns:
        raise OptionRequiredError(
            f"{table.path}: {'several columns' if columns else 'no column'} could hold the "
            f"{context.target_type} targets{f': {listed_names}' if columns else ''}. Choose one or "
            "more with --label-column and their headings, as in --label-column A,B."
        )
    if len(table.value_columns) > 1:
        logger.info(f"{table.path}: the targets are read from {listed_names}")
    return columns


def _select_unnamed_columns(table: Table, *, is_regression: bool) -> tuple[int, ...]:
    """Select every column of a file without a header. A row of tags may have any length."""
    columns = {n for n in table.value_columns if not label_columns.is_split_column(table, n)}
    if not is_regression:
        filled_columns = {n for _, cells in table.rows for n, cell in enumerate(cells) if cell}
        last_column = max([table.path_column, *table.value_columns])
        columns |= {column for column in filled_columns if column > last_column}
    # A row number is usual before the path.
    return tuple(sorted({n for n in columns if n > table.path_column} or columns))


def _list_candidate_columns(table: Table) -> list[int]:
    return [
        column
        for column in table.value_columns
        if not ROW_NUMBER_HEADING.fullmatch(table.get_heading(column))
        and not label_columns.is_split_column(table, column)
    ]


def _find_numeric_columns(table: Table) -> tuple[int, ...]:
    def is_numeric(column: int) -> bool:
        cells = [get_cell(cells, column) for _, cells in table.sample_rows]
        return 2 * sum(map(is_number, cells)) > len(cells)

    candidates = _list_candidate_columns(table)
    columns = list(filter(is_numeric, candidates)) if len(candidates) > 1 else candidates
    # A column "label" may be a class. Only "target" is as usual for a measured value.
    targets = [n for n in columns if table.get_heading(n).lower() == "target"]
    return tuple(targets or columns)


def _find_indicator_columns(table: Table) -> tuple[int, ...]:
    """Return the columns that mostly hold 0 and 1. Their other cells are errors for their rows."""

    def is_indicator(column: int) -> bool:
        cells = [cell for _, row in table.sample_rows if (cell := get_cell(row, column))]
        return 3 * sum(map(is_indicator_cell, cells)) >= 2 * len(cells)

    return tuple(filter(is_indicator, label_columns.list_possible_class_columns(table)))


def _find_tag_columns(table: Table) -> tuple[int, ...]:
    tag_columns = [n for n, text in enumerate(table.header) if TAG_HEADING.fullmatch(text)]
    named_columns = tag_columns or label_columns.find_columns_with_label_heading(table)
    indicator_columns = _find_indicator_columns(table)
    if len(indicator_columns) > 1 and set(named_columns) <= set(indicator_columns):
        return indicator_columns
    candidates = _list_candidate_columns(table)
    return tuple(
        named_columns
        or [n for n in candidates if not label_columns.is_metadata_heading(table.get_heading(n))]
        or candidates
    )
