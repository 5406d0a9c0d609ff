"""Reads a CSV table of pixels: one column for each pixel, or all of them in one cell."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.errors import DataError, OptionRequiredError
from datatools.sources import columns
from datatools.sources.arrays.options import ARRAY_OPTIONS
from datatools.sources.arrays.pixel_format import (
    StoredArray,
    compute_chunk_size,
    detect_pixel_format,
)
from datatools.sources.base import ReaderContext, SplitIndexes
from datatools.sources.data_files import describe_files
from datatools.sources.file_listing import FINAL_IMAGE_SUFFIX
from datatools.sources.table.rows import ALL_WHITESPACE, CSV_SEPARATORS, Row, get_cell, iterate_rows
from datatools.utils import file_types
from datatools.utils.log import get_logger

logger = get_logger(__name__)

MIN_PIXEL_COUNT = 64
_SAMPLE_CHARACTERS = 1 << 20
_SAMPLE_LINE_COUNT = 30
_MAX_INFERRED_CLASS_COUNT = 64
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_PIXEL_HEADING = re.compile(r"(?i)(pixel|pix|px|p|x|v|col|feature)?[ _.-]?\d+([x_,]\d+)*")


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]  # empty if there is none
    first_line: int
    column_count: int
    cell_column: int | None  # the column that holds all pixels of a row, if there is one
    value_count: int  # the number of pixel values in that cell


class PixelTableReader:
    """Reads tables such as Kaggle's digits (`label,pixel0,...`) and FER2013 (`emotion,pixels`)."""

    supported_options = ARRAY_OPTIONS | (columns.COLUMN_OPTIONS - {"image_column"})

    def matches(self, path: Path, context: ReaderContext) -> bool:
        return path.is_file() and _detect_layout(path) is not None

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        layout = _detect_layout(path)
        assert layout
        pixel_columns, context = _select_pixel_columns(path, layout, context)
        value_count = layout.value_count or len(pixel_columns)
        names = {
            column: get_cell(layout.header, column) or str(column + 1)
            for column in range(layout.column_count)
            if column not in pixel_columns
            and (get_cell(layout.header, column) or not layout.header)
        }
        if len(set(names.values())) < len(names):
            raise DataError(
                f"{path} repeats a heading among {columns.format_names(names.values())}"
            )

        def parse_pixels(cells: list[str]) -> NDArray[np.float64]:
            text = " ".join([cells[column] for column in pixel_columns])
            return np.fromstring(_normalize_numbers(text, layout.cell_column is not None), sep=" ")

        values: dict[str, list[str]] = {name: [] for name in names.values()}
        line_numbers: list[int] = []
        is_8_bit, max_value = True, 0.0
        for line_number, cells in _iterate_data_rows(path, layout):
            try:
                pixels = parse_pixels(cells)
            except ValueError, IndexError:
                pixels = np.empty(0)
            has_extra_cells = any(cells[layout.column_count :])
            if len(pixels) != value_count or has_extra_cells or not np.isfinite(pixels).all():
                context.error_policy.handle_error(
                    f"{path} line {line_number} does not have {value_count:,} numbers for pixels"
                )
                continue
            is_8_bit = is_8_bit and bool((pixels.clip(0, 255).round() == pixels).all())
            max_value = max(max_value, pixels.max())
            line_numbers.append(line_number)
            for column, name in names.items():
                values[name].append(get_cell(cells, column))
        if not line_numbers:
            raise DataError(f"{path} has no row of pixels")
        shape = len(line_numbers), value_count
        # uint8 spares the pass that would measure the range.
        dtype = np.dtype(np.uint8 if is_8_bit and max_value > 1 else np.float64)

        def iterate_rows_of_pixels(selected_lines: Iterable[int]) -> Iterator[NDArray[Any]]:
            lines = set(selected_lines)
            rows = (parse_pixels(row) for n, row in _iterate_data_rows(path, layout) if n in lines)
            for chunk in itertools.batched(rows, compute_chunk_size(shape, dtype) // 8 + 1):  # noqa: B911
                yield np.array(chunk, dtype)

        array = StoredArray(str(path), shape, dtype, lambda: iterate_rows_of_pixels(line_numbers))
        pixel_format = detect_pixel_format([array], context)

        def iterate_images(flags: Iterable[bool]) -> Iterator[columns.Image]:
            lines = list(itertools.compress(line_numbers, flags))
            selection = replace(array, iterate_chunks=lambda: iterate_rows_of_pixels(lines))
            for line, image in zip(lines, pixel_format.iterate_images(selection), strict=True):
                yield b"", image, f"{path} line {line}"

        source = columns.ColumnSource(
            path=path,
            column_names=list(values),
            read_column=values.__getitem__,
            iterate_images=iterate_images,
            properties=pixel_format.properties
            | {"input_paths": frozenset({str(path)}), "content_key": describe_files([path])},
        )
        return columns.index_columns(source, context)


def _normalize_numbers(text: str, is_one_cell: bool) -> str:
    """Return numbers separated by spaces. Commas are decimal marks, except in a list in a cell."""
    if is_one_cell and (text.startswith("[") or ", " in text or " " not in text):
        return re.sub(r"[][,]", " ", text)
    return text.replace(",", ".")


def _iterate_data_rows(path: Path, layout: _Layout) -> Iterator[Row]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = (line.rstrip("\n") for line in file)
            for line_number, cells in iterate_rows(path, lines, layout.separator):
                is_comment = cells[0].startswith("#") and not any(cells[1:])
                if line_number >= layout.first_line and cells != layout.header and not is_comment:
                    yield line_number, cells
    except UnicodeDecodeError:
        raise DataError(f"{path} {file_types.NOT_UTF8_MESSAGE}") from None


def _detect_layout(path: Path) -> _Layout | None:
    if file_types.identify_path(path):
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = file.read(_SAMPLE_CHARACTERS).split("\n", _SAMPLE_LINE_COUNT)[:_SAMPLE_LINE_COUNT]
    if max(map(len, lines)) < 2 * MIN_PIXEL_COUNT - 1:
        return None
    for separator in (";", *CSV_SEPARATORS, ALL_WHITESPACE):
        try:
            rows = list(iterate_rows(path, lines, separator))
        except DataError:
            continue
        if layout := _detect_row_layout(rows, separator):
            # A table of image files may have many numbers too, such as landmarks.
            cells = (cell for _, row in rows for cell in row)
            has_paths = any(map(FINAL_IMAGE_SUFFIX.search, cells))
            return None if has_paths and not _names_pixels(layout.header) else layout
    return None


def _count_cell_values(cell: str) -> int:
    """Return how many numbers a cell has, if it has enough for an image and nothing else."""
    if len(cell) < MIN_PIXEL_COUNT:
        return 0
    words = _normalize_numbers(cell, is_one_cell=True).split()
    return len(words) if len(words) >= MIN_PIXEL_COUNT and all(map(_NUMBER.fullmatch, words)) else 0


def _names_pixels(header: list[str]) -> bool:
    return any(heading.lower().startswith(("pix", "px")) for heading in header)


def _is_pixel_header(cells: list[str]) -> bool:
    headings = list(filter(_PIXEL_HEADING.fullmatch, cells))
    if len(headings) < MIN_PIXEL_COUNT:
        return False
    numbers = [int(heading) for heading in headings if heading.isdecimal()]
    # A row of pixels has numbers too, but they do not count up.
    return not numbers or numbers == list(range(numbers[0], numbers[0] + len(headings)))


def _detect_row_layout(rows: list[Row], separator: str) -> _Layout | None:
    for index, (line_number, cells) in enumerate(rows):
        counts = list(map(_count_cell_values, cells))
        if any(counts) and len(cells) > 1:
            named_rows = [row for row in rows[:index] if _names_pixels(row[1])]
            header_line, header = (named_rows or rows[:index] or [(0, [])])[-1]
            column_count = max(len(cells), len(header))
            value_count = max(counts)
            column = counts.index(value_count)
            return _Layout(separator, header, header_line + 1, column_count, column, value_count)
        is_header = _is_pixel_header(cells)
        if is_header or sum(map(bool, map(_NUMBER.fullmatch, cells))) >= MIN_PIXEL_COUNT:
            has_other_header = index > 0 and sum(map(bool, rows[index - 1][1])) >= MIN_PIXEL_COUNT
            # A table of image IDs with a column for each class has as many numbers.
            is_named = is_header and _names_pixels(cells)
            data_rows = [row[1:] for _, row in rows[index + is_header :]]
            is_one_hot = all(sum(c not in ("0", "0.0", "") for c in row) <= 2 for row in data_rows)
            if has_other_header or (is_one_hot and not is_named):
                return None
            column_count = max(column for column, cell in enumerate(cells) if cell) + 1
            header = cells if is_header else []
            return _Layout(separator, header, line_number + is_header, column_count, None, 0)
    return None


def _select_pixel_columns(
    path: Path, layout: _Layout, context: ReaderContext
) -> tuple[Sequence[int], ReaderContext]:
    """Return the pixel columns, and `context` with the label column if no heading names it."""
    if layout.cell_column is not None:
        return [layout.cell_column], context
    named = [n for n, heading in enumerate(layout.header) if _PIXEL_HEADING.fullmatch(heading)]
    # The columns may have been sorted as text, with pixel10 before pixel2.
    named.sort(key=lambda column: list(map(int, re.findall(r"\d+", layout.header[column]))))
    candidates = named or range(layout.column_count)
    value_count = math.prod(context.image_shape or ()) if context.image_shape else None
    is_square = any(math.isqrt(len(candidates) // c) ** 2 * c == len(candidates) for c in (1, 3))
    has_named_columns = sum(map(bool, layout.header)) > len(named)
    if has_named_columns or (len(candidates) == value_count if value_count else is_square):
        return candidates, context
    ends = {get_cell(layout.header, n) or str(n + 1): n for n in (candidates[0], candidates[-1])}
    name = context.label_column
    if name is None:
        rows = [cells for _, cells in itertools.islice(_iterate_data_rows(path, layout), 1000)]
        names = [k for k, n in ends.items() if _resembles_labels({get_cell(r, n) for r in rows})]
        if len(names) == 1:
            name = names[0]
            logger.info(f"{path}: the labels are read from column {name}")
    if name not in ends:
        raise OptionRequiredError(
            f"{path} does not name its label column, which must be the first or the last. Pass "
            f"--label-column {' or --label-column '.join(ends)}."
        )
    is_first = ends[name] == candidates[0]
    return candidates[1:] if is_first else candidates[:-1], replace(context, label_column=name)


def _resembles_labels(cells: set[str]) -> bool:
    """Whether a column has names, or several small whole numbers. A corner pixel has neither."""
    if not all(map(_NUMBER.fullmatch, cells)):
        return True
    numbers = {float(cell.replace(",", ".")) for cell in cells}
    return len(numbers) > 1 and numbers <= set(range(_MAX_INFERRED_CLASS_COUNT))
