"""Detects a table's separator and the column that holds its image paths."""

import itertools
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from datatools.errors import DataError, OptionRequiredError
from datatools.images.file_io import locate_file
from datatools.sources.file_listing import FINAL_IMAGE_SUFFIX, IMAGE_SUFFIX
from datatools.sources.table.headings import LABEL_HEADING, PATH_HEADING, ROW_NUMBER_HEADING
from datatools.sources.table.image_ids import ImageIdIndex
from datatools.sources.table.rows import (
    ALL_WHITESPACE,
    CSV_SEPARATORS,
    FIRST_WHITESPACE,
    LAST_WHITESPACE,
    SAMPLE_ROW_COUNT,
    WHITESPACE_AFTER_PATH,
    iterate_rows,
)

_Candidate = tuple[str, int]  # a separator and a column index


class PathColumn(NamedTuple):
    separator: str
    column: int
    has_ids: bool  # whether the column holds image IDs: paths without extensions


def detect_path_column(
    path: Path,
    lines: list[str],
    root: str,
    image_ids: ImageIdIndex | None,
    *,
    has_several_values: bool = False,
    image_column: str | None = None,
) -> PathColumn:
    """Find the separator and column under which most of the first rows name an image.

    Args:
        path: The list or table.
        lines: Its lines, at least one of which is not blank.
        root: The prefix of the paths in it.
        image_ids: The images under `root`, or None if every path must have its extension.
        has_several_values: Whether each word after the path in a Caffe list is a column.
        image_column: The value of `--image-column`: the heading of the column.

    Returns:
        The separator and the column.

    Raises:
        DataError: No column names images, or there is no other column.
    """
    if path.suffix.lower() in (".csv", ".tsv"):
        separators: tuple[str, ...] = (*CSV_SEPARATORS, LAST_WHITESPACE)
    else:
        separators = (LAST_WHITESPACE, *CSV_SEPARATORS)
    sample_lines = list(itertools.islice(filter(str.strip, lines), SAMPLE_ROW_COUNT))
    candidates: dict[_Candidate, list[str]] = defaultdict(list)
    separators += (FIRST_WHITESPACE, ALL_WHITESPACE)
    for separator in (*separators, WHITESPACE_AFTER_PATH) if has_several_values else separators:
        for _, cells in iterate_rows(path, sample_lines, separator):
            for column, cell in enumerate(cells if len(cells) > 1 else []):
                candidates[separator, column].append(cell)
    if image_column is not None:
        heading = image_column.strip().casefold()
        candidates = {
            candidate: cells
            for candidate, cells in candidates.items()
            if heading in map(str.casefold, cells)
        }
        if not candidates:
            raise DataError(f'--image-column "{image_column}" is not a heading in {path}')
    existing_files = {
        cell for cell in set().union(*candidates.values()) if _is_existing_file(root, cell)
    }
    # One existing file outweighs any number of cells that only have an image extension.
    scores = {
        candidate: sum(
            SAMPLE_ROW_COUNT if cell in existing_files else bool(FINAL_IMAGE_SUFFIX.search(cell))
            for cell in cells
        )
        for candidate, cells in candidates.items()
    }
    id_column = None if existing_files or not image_ids else _find_id_column(candidates, image_ids)
    if not id_column and not any(scores.values()):
        if any(_is_existing_file(root, line.strip()) for line in sample_lines):
            raise DataError(f"{path} lists images but no labels. Put a label after each path.")
        raise OptionRequiredError(
            f'{path} does not list images: it starts with "{sample_lines[0][:80]}". Each line '
            f"needs the path of an image, from {root or 'the working directory'} or from --root, "
            "and a label."
        )
    separator, column = id_column or max(scores, key=scores.__getitem__)
    if has_several_values and separator not in CSV_SEPARATORS and column == 0:
        separator = WHITESPACE_AFTER_PATH
    elif (separator, column) == (FIRST_WHITESPACE, 0):
        # In "a.jpg 3 640", the text after the path is two columns and not one class name.
        tails = [cell.split() for cell in candidates[separator, 1]]
        numeric_count = sum(len(tail) > 1 and not re.search("[^-.0-9]", tail[-1]) for tail in tails)
        separator = ALL_WHITESPACE if 2 * numeric_count >= len(tails) else separator
    return PathColumn(separator, column, bool(id_column))


def has_image_path(cells: list[str], root: str) -> bool:
    """Whether any cell has an image extension or is the path of a file under `root`."""
    return any(
        re.search(IMAGE_SUFFIX + r"\b", cell) or _is_existing_file(root, cell) for cell in cells
    )


def _find_id_column(
    candidates: dict[_Candidate, list[str]], image_ids: ImageIdIndex
) -> _Candidate | None:
    match_counts = {
        candidate: sum(bool(image_ids.find_filenames(cell)) for cell in set(cells))
        for candidate, cells in candidates.items()
    }
    max_count = max(match_counts.values(), default=0)

    # With images such as 0.jpg, labels and row numbers match files too, so the heading decides.
    def score_column(candidate: _Candidate) -> tuple[int, int]:
        headings = candidates[candidate][:5]
        is_path = any(map(PATH_HEADING.fullmatch, headings))
        is_row_number = any(map(ROW_NUMBER_HEADING.fullmatch, headings))
        is_label = any(map(LABEL_HEADING.fullmatch, headings))
        return 2 * is_path - is_row_number - 2 * is_label, match_counts[candidate]

    finalists = (candidate for candidate, count in match_counts.items() if 2 * count > max_count)
    return max(finalists, key=score_column, default=None)


def _is_existing_file(root: str, name: str) -> bool:
    return bool(locate_file(root + name) or (Path(name).is_absolute() and locate_file(name)))
