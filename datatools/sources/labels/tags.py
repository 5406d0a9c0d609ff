"""Parses the labels of a multilabel source as lists of tags."""

import re
from collections.abc import Collection, Iterable, Sequence

from datatools.core.targets import TAG_TERMINATOR, VALUE_SEPARATOR
from datatools.sources.base import SplitIndex
from datatools.sources.labels.parsing import InvalidLabel, parse_indicator

ParsedTags = tuple[str, ...] | InvalidLabel

_SEPARATORS = ("|", ";", ",", "\n")  # by priority: a tag between `|` may contain a comma
_LIST_LITERAL = re.compile(r"\[.*\]|\{.*\}|\((['\"].*|[\d, ]*)\)", re.DOTALL)
_QUOTED_ITEM = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_MINUS_ONE = re.compile(r"-1([.,]0+)?")


def detect_tag_separator(labels: Iterable[str]) -> str | None:
    """Return the separator of the tags in `labels`, or None for whitespace."""
    text = "".join(labels)
    return next((separator for separator in _SEPARATORS if separator in text), None)


def is_indicator_cell(cell: str) -> bool:
    """Whether `cell` is 0, 1 or -1 in any spelling."""
    return parse_indicator(cell) is not None or bool(_MINUS_ONE.fullmatch(cell))


def is_tag_list(label: str) -> bool:
    """Whether `label` is a list from a reader, or is written like one: `['cat', 'dog']`."""
    return label.endswith(TAG_TERMINATOR) or bool(_LIST_LITERAL.fullmatch(label))


def split_tags(label: str, separator: str | None) -> tuple[str, ...]:
    """Split one cell into its tags. `separator` is None for whitespace."""
    if label.endswith(TAG_TERMINATOR):
        tags = label.split(TAG_TERMINATOR)
    elif _LIST_LITERAL.fullmatch(label):
        items = label[1:-1]
        if items.lstrip()[:1] in ("'", '"'):
            tags = ["".join(groups) for groups in _QUOTED_ITEM.findall(items)]
        else:
            tags = items.split(separator)
    else:
        tags = label.split(separator)
    return tuple(filter(None, map(str.strip, tags)))


def find_compound_tags(tags: Sequence[str]) -> list[str]:
    """Return the tags of which another tag is a part, which suggests mixed separators."""
    known_tags = set(tags)
    return [tag for tag in tags if known_tags.intersection(re.split(r"[\s;,]+", tag)) - {tag}]


def parse_split_tags(
    index: SplitIndex, separator: str | None, known_tags: Collection[str]
) -> tuple[dict[str, ParsedTags], tuple[str, ...] | None]:
    """Parse each label of a split: a cell of tags, a cell for each tag, or a row of 0 and 1.

    Args:
        index: The split.
        separator: From `detect_tag_separator`.
        known_tags: Names that are one tag even if they contain the separator.

    Returns:
        The tags of each label, and the names of the columns if they hold 0 and 1.
    """
    rows = {label: label.split(VALUE_SEPARATOR) for label in index.label_counts}
    if names := _find_indicator_names(index, rows.values(), known_tags):
        cells = {cell for row in rows.values() for cell in row}
        indicators = {cell: parse_indicator(cell) for cell in cells}
        if False not in indicators.values():  # -1 and 1. Beside 0, -1 usually means "uncertain".
            indicators |= dict.fromkeys(filter(_MINUS_ONE.fullmatch, cells), False)
        return {
            label: _select_set_tags(names, [indicators[cell] for cell in row])
            for label, row in rows.items()
        }, names

    def split_cell(cell: str, cell_count: int) -> tuple[str, ...]:
        is_single_tag = cell in known_tags or index.has_directory_labels
        # With a column for each tag, a space belongs to the name.
        if is_single_tag or (cell_count > 1 and separator is None and cell):
            return (cell,)
        return split_tags(cell, separator)

    return {
        label: tuple(tag for cell in row for tag in split_cell(cell, len(row)))
        for label, row in rows.items()
    }, None


def _find_indicator_names(
    index: SplitIndex, rows: Collection[list[str]], known_tags: Collection[str]
) -> tuple[str, ...] | None:
    """Return the column names if the cells are 0 and 1, apart from errors."""
    width = max(map(len, rows))
    cells = [cell for row in rows for cell in row if cell]
    valid_count = sum(map(is_indicator_cell, cells))
    if not index.label_names:
        # Without a header, rows of several lengths or with other numbers are lists of tag indices.
        is_full = width > 1 and len(cells) == width * len(rows)
        is_binary = valid_count == len(cells) or (
            valid_count > 0.9 * len(cells) and any(len(set(row)) < width for row in rows)
        )
        return tuple(map(str, range(width))) if is_full and is_binary else None
    if width == 1:
        is_known = not known_tags or index.label_names[0] in known_tags
        return index.label_names if is_known and cells and valid_count == len(cells) else None
    return index.label_names if 2 * valid_count >= len(cells) else None


def _select_set_tags(names: tuple[str, ...], indicators: list[bool | None]) -> ParsedTags:
    if len(indicators) != len(names):
        return InvalidLabel(f"does not have {len(names)} values")
    if None in indicators:
        return InvalidLabel(f'is neither 0 nor 1 in the column "{names[indicators.index(None)]}"')
    return tuple(name for name, is_set in zip(names, indicators, strict=True) if is_set)
