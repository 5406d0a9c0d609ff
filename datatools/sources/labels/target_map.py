"""Maps the labels of all splits to classes, tag vectors or regression values."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.core.targets import VALUE_SEPARATOR, TargetSpec, TargetType
from datatools.errors import DataError
from datatools.sources.base import SourceItem, SplitIndex
from datatools.sources.labels.class_files import ClassFile
from datatools.sources.labels.class_map import LabelMap, build_class_map
from datatools.sources.labels.names import casefold_class_name, normalize_class_name
from datatools.sources.labels.numbers import detect_decimal_mark, parse_number
from datatools.sources.labels.parsing import InvalidLabel
from datatools.sources.labels.tags import (
    ParsedTags,
    detect_tag_separator,
    find_compound_tags,
    parse_split_tags,
)
from datatools.sources.labels.target_type import name_classes_by_value, resolve_target_type
from datatools.utils.formatting import format_truncated_list, pluralize
from datatools.utils.log import get_logger

logger = get_logger(__name__)

MAX_TAG_COUNT = 25_000  # each record stores a float for each tag
_MAX_LISTED_NAMES = 8


@dataclass(frozen=True)
class TargetMap:
    """The target of each label.

    Attributes:
        spec: The type and the names.
        label_maps: For each split, the class index of each label, or else its index in `rows`.
        rows: For regression, the K values of each label. For multilabel, its tag indices.
    """

    spec: TargetSpec
    label_maps: dict[str, LabelMap]
    rows: list[tuple[Any, ...]]

    def build_targets(self, row_indices: list[int]) -> NDArray[np.float32]:
        """Return N, K targets. The type must not be `class`."""
        rows = [self.rows[index] for index in row_indices]
        if self.spec.type == "regression":
            return np.array(rows, np.float32) + 0  # -0.0 becomes 0.0, so equal values hash equally
        targets = np.zeros((len(rows), len(self.spec.names)), np.float32)
        for target, tag_indices in zip(targets, rows, strict=True):
            target[list(tag_indices)] = 1
        return targets


def build_target_map(
    splits: dict[str, SplitIndex],
    requested_type: TargetType | None,
    class_file: ClassFile | None = None,
    base_target: TargetSpec | None = None,
) -> TargetMap:
    """Parse the labels of each split.

    Args:
        splits: The index of each split.
        requested_type: The value of `--target-type`.
        class_file: The file of `--classes`, which names the classes, tags or outputs.
        base_target: The target of the data set that is appended to.

    Returns:
        Each label's target, or the reason that it has none.

    Raises:
        DataError: The labels are ambiguous, or do not match `class_file` or `base_target`.
    """
    target_type = resolve_target_type(
        splits, base_target.type if base_target else requested_type, has_class_file=bool(class_file)
    )
    base_names = base_target.names if base_target else None
    if target_type == "class":
        if requested_type and not (class_file or base_target):
            splits = name_classes_by_value(splits)
        class_map = build_class_map(splits, class_file, base_names)
        return TargetMap(TargetSpec(names=class_map.classes), class_map.label_maps, [])
    if target_type == "multilabel":
        return _build_tag_map(splits, class_file, base_names)
    return _build_regression_map(splits, class_file, base_names)


def _get_label_text(index: SplitIndex, label: str) -> str:
    """Return the class name of a record's integer label, and any other label unchanged."""
    if index.has_integer_labels and label.isdecimal() and int(label) < len(index.classes or ()):
        return (index.classes or ())[int(label)]
    return label


def _number_rows(
    spec: TargetSpec,
    splits: Mapping[str, SplitIndex],
    parse_label: Callable[[str, str], tuple[Any, ...] | InvalidLabel],
) -> TargetMap:
    target_map = TargetMap(spec, {split: {} for split in splits}, [])
    for split, index in splits.items():
        for label in index.label_counts:
            if isinstance(row := parse_label(split, label), InvalidLabel):
                target_map.label_maps[split][label] = row
            else:
                target_map.label_maps[split][label] = len(target_map.rows)
                target_map.rows.append(row)
    return target_map


def _build_regression_map(
    splits: dict[str, SplitIndex], class_file: ClassFile | None, base_names: tuple[str, ...] | None
) -> TargetMap:
    first_index = next(iter(splits.values()))
    width = next(iter(first_index.label_counts)).count(VALUE_SEPARATOR) + 1
    default_names = ("value",) if width == 1 else tuple(f"value{n}" for n in range(1, width + 1))
    source_names = next((index.label_names for index in splits.values() if index.label_names), ())
    names = (class_file.names if class_file else base_names) or source_names or default_names
    column_orders = {
        split: _match_columns(index, names, may_rename=bool(class_file))
        for split, index in splits.items()
    }
    decimal_mark = detect_decimal_mark(
        cell
        for index in splits.values()
        for label in index.label_counts
        for cell in _get_label_text(index, label).split(VALUE_SEPARATOR)
    )

    def parse_label(split: str, label: str) -> tuple[Any, ...] | InvalidLabel:
        cells = _get_label_text(splits[split], label).split(VALUE_SEPARATOR)
        if len(cells) != len(names):
            return InvalidLabel(f"has {pluralize(len(cells), 'value')}, not {len(names)}")
        values = tuple(parse_number(cells[column], decimal_mark) for column in column_orders[split])
        return next((value for value in values if isinstance(value, InvalidLabel)), values)

    return _number_rows(TargetSpec("regression", names), splits, parse_label)


def _match_columns(index: SplitIndex, names: tuple[str, ...], *, may_rename: bool) -> list[int]:
    """Return the split's column for each of `names`: by heading, or in order if it has none."""
    headings = list(map(casefold_class_name, index.label_names))
    expected_headings = list(map(casefold_class_name, names))
    if len(set(headings)) < len(headings):
        raise DataError(f"{index.path} has several label columns with one heading; rename them")
    if sorted(headings) == sorted(expected_headings):
        return list(map(headings.index, expected_headings))
    if headings and not (may_rename and len(headings) == len(names)):
        raise DataError(
            f"{index.path} has the targets {_format_names(index.label_names)}, but "
            f"{_format_names(names)} are expected. Rename its columns, or select them with "
            "--label-column."
        )
    return list(range(len(names)))


def _format_names(names: tuple[str, ...]) -> str:
    return format_truncated_list([f'"{name}"' for name in names], _MAX_LISTED_NAMES)


def _build_tag_map(
    splits: dict[str, SplitIndex], class_file: ClassFile | None, base_names: tuple[str, ...] | None
) -> TargetMap:
    known_tags = set(class_file.names if class_file else base_names or ())
    separator = detect_tag_separator(
        label for index in splits.values() for label in index.label_counts
    )
    tags_by_split: dict[str, dict[str, ParsedTags]] = {}
    tag_splits = {}
    for split, index in splits.items():
        tags_by_label, column_names = parse_split_tags(index, separator, known_tags)
        tags_by_split[split] = tags_by_label
        tag_splits[split] = _index_tags(index, tags_by_label, column_names)
        untagged_labels = [label for label, tags in tags_by_label.items() if tags == ()]
        if count := sum(index.label_counts[label] for label in untagged_labels):
            logger.info(f"the {split} split has {pluralize(count, 'image')} without a tag")
    # Each tag is then named, matched and checked exactly as a class is.
    class_map = build_class_map(tag_splits, class_file, base_names)
    if not 0 < len(class_map.classes) <= MAX_TAG_COUNT:
        raise DataError(
            f"{next(iter(splits.values())).path} has {len(class_map.classes):,} tags, and "
            f"--target-type multilabel needs 1 to {MAX_TAG_COUNT:,}. Check --label-column."
        )
    compound_tags = tuple(
        tag for tag in find_compound_tags(class_map.classes) if tag not in known_tags
    )
    if separator and compound_tags:
        logger.warning(
            f"warning: the tags are separated by {separator!r}, so each of these is one tag, "
            f"though it contains another: {_format_names(compound_tags)}"
        )

    def parse_label(split: str, label: str) -> tuple[Any, ...] | InvalidLabel:
        if isinstance(tags := tags_by_split[split][label], InvalidLabel):
            return tags
        tag_indices = tuple(class_map.label_maps[split][tag] for tag in tags)
        for tag, tag_index in zip(tags, tag_indices, strict=True):
            if isinstance(tag_index, InvalidLabel):
                return InvalidLabel(f'has the tag "{tag}", which {tag_index.reason}')
        return tag_indices

    return _number_rows(TargetSpec("multilabel", class_map.classes), splits, parse_label)


def _index_tags(
    index: SplitIndex, tags_by_label: dict[str, ParsedTags], column_names: tuple[str, ...] | None
) -> SplitIndex:
    """Return an index of the split with one item for each tag of each image."""

    def list_tags(label: str) -> tuple[str, ...]:
        return () if isinstance(tags := tags_by_label[label], InvalidLabel) else tags

    def iterate_items() -> Iterator[SourceItem]:
        for item in index.iterate_items():
            yield from (item._replace(label=tag) for tag in list_tags(item.label))

    tag_counts: Counter[str] = Counter()
    for label, count in index.label_counts.items():
        for tag in list_tags(label):
            tag_counts[tag] += count
    classes = tuple(map(normalize_class_name, column_names)) if column_names else index.classes
    if column_names and len(set(classes or ())) < len(column_names):
        raise DataError(f"{index.path} has several label columns with one heading; merge them")
    return replace(index, iterate_items=iterate_items, label_counts=tag_counts, classes=classes)
