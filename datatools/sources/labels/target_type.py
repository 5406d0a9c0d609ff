"""Determines the target type of a source, and rejects labels that do not look like classes."""

import re
import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from datatools.core.targets import VALUE_SEPARATOR, TargetType, format_label_for_message
from datatools.errors import DataError, OptionRequiredError
from datatools.sources.base import SplitIndex
from datatools.sources.labels.numbers import is_number, parse_number
from datatools.sources.labels.parsing import parse_integer_label
from datatools.sources.labels.tags import detect_tag_separator, is_tag_list, split_tags

TAG_HEADING = re.compile(r"(?i)(.*[ _-])?(tags|genres|attributes|keywords)")
_CLASS_HEADING = re.compile(r"(?i).*(class|categor|id$|idx$|index$).*")
_QUANTITY_HEADING = re.compile(
    r"(?i)(.*[\W_])?((bone)?age|price|cost|year|count|weight|height|width|length|size|area|volume"
    r"|distance|depth|angle|rotation|speed|temperature|duration|score|amount|calories)s?([\W_].*)?"
)
_MAX_SPARSE_CLASS_COUNT = 10  # up to this many distinct integers are classes, whatever the gaps
_MIN_DISTINCT_QUANTITIES = 5
_MAX_ERROR_FRACTION = 0.2  # fewer unusual labels are reported line by line, as errors in the data


def resolve_target_type(
    splits: Mapping[str, SplitIndex], requested_type: TargetType | None, *, has_class_file: bool
) -> TargetType:
    """Return the target type of a conversion.

    Args:
        splits: The index of each split.
        requested_type: The value of `--target-type`.
        has_class_file: Whether `--classes` is set, which makes single labels classes.

    Returns:
        `requested_type`, or else the type that the source declares, or else `class`.

    Raises:
        DataError: The source declares another type.
        OptionRequiredError: No type is given, and the labels look like numbers or tags.
    """
    target_type = requested_type
    for index in splits.values():
        if index.target_type and (target_type := target_type or index.target_type) != (
            index.target_type
        ):
            raise DataError(
                f"{index.path} holds {index.target_type} targets, so it cannot be converted with "
                f"the target type {target_type}"
            )
    if target_type in (None, "class"):
        for index in splits.values():
            _reject_vector_labels(index)
    if target_type is None and not has_class_file:
        _reject_non_class_labels([index for index in splits.values() if _is_untyped(index)])
    return target_type or "class"


def name_classes_by_value(splits: Mapping[str, SplitIndex]) -> dict[str, SplitIndex]:
    """For `--target-type class`: make each number a class name if they cannot be class indices."""
    label_counts = _count_labels([index for index in splits.values() if _is_untyped(index)])
    if not _find_non_index_number(label_counts):
        return dict(splits)
    values = {label: parse_number(label, ".") for label in label_counts}
    numbers = [(value, label) for label, value in values.items() if isinstance(value, float)]
    classes = tuple(label for _, label in sorted(numbers))
    return {
        split: replace(index, classes=classes, treats_numbers_as_indices=False)
        if _is_untyped(index)
        else index
        for split, index in splits.items()
    }


def _is_untyped(index: SplitIndex) -> bool:
    return not (index.has_integer_labels or index.has_directory_labels or index.classes)


def _count_labels(indexes: list[SplitIndex]) -> Counter[str]:
    return sum((index.label_counts for index in indexes), Counter())


def _reject_vector_labels(index: SplitIndex) -> None:
    if label := next((label for label in index.label_counts if VALUE_SEPARATOR in label), None):
        raise OptionRequiredError(
            f'{index.find_label_location(label)}: its label "{format_label_for_message(label)}" '
            "has several values. Pass --target-type multilabel for tags, or --target-type "
            "regression for numbers."
        )


def _reject_non_class_labels(indexes: list[SplitIndex]) -> None:
    if not (label_counts := _count_labels(indexes)):
        return
    heading = next((index.label_names[0] for index in indexes if index.label_names), "")
    label = _find_non_index_number(label_counts)
    if any(index.treats_numbers_as_indices for index in indexes):
        if label and isinstance(parse_integer_label(label), int):
            label = None
    else:
        label = label or _find_integer_quantity(label_counts, heading)
    description, target_type = "measured values", "regression"
    if not label:
        label = _find_tag_list(label_counts, heading)
        description, target_type = "lists of tags", "multilabel"
    if label:
        index = next(index for index in indexes if label in index.label_counts)
        raise OptionRequiredError(
            f"{index.find_label_location(label)}: the labels look like {description}, such as "
            f'"{format_label_for_message(label)}". Pass --target-type {target_type}, or '
            "--target-type class if each different label is a class."
        )


def _find_non_index_number(label_counts: Counter[str]) -> str | None:
    """Return a fractional or negative label, if such numbers are too common to be errors."""
    numbers = list(filter(is_number, label_counts))
    if 2 * sum(label_counts[label] for label in numbers) <= label_counts.total():
        return None
    integers = {label: parse_integer_label(label) for label in numbers}
    fractions = [label for label, value in integers.items() if not isinstance(value, int)]
    negatives = [label for label, value in integers.items() if isinstance(value, int) and value < 0]
    non_indices = fractions + negatives
    count = sum(label_counts[label] for label in non_indices)
    is_common = count > _MAX_ERROR_FRACTION * label_counts.total()
    return non_indices[0] if len(non_indices) > 1 and is_common else None


def _find_integer_quantity(label_counts: Counter[str], heading: str) -> str | None:
    """Return the largest label if the labels are integers such as ages or prices."""
    labels = {
        value: label
        for label in label_counts
        if isinstance(value := parse_integer_label(label), int)
    }
    if 2 * len(labels) <= len(label_counts) or _CLASS_HEADING.fullmatch(heading):
        return None
    if max(labels) < _MAX_SPARSE_CLASS_COUNT:
        return None
    is_dense = min(labels) <= 1 and statistics.median_low(labels) <= 2 * len(labels)
    is_mostly_distinct = 2 * len(labels) > label_counts.total()
    has_many_values = len(labels) > _MAX_SPARSE_CLASS_COUNT or (
        is_mostly_distinct and len(labels) >= _MIN_DISTINCT_QUANTITIES
    )
    is_quantity = _QUANTITY_HEADING.fullmatch(heading) or (has_many_values and not is_dense)
    return labels[max(labels)] if is_quantity else None


def _find_tag_list(label_counts: Counter[str], heading: str) -> str | None:
    """Return a label with several tags, if the labels are combinations of tags."""
    labels = [label for label in label_counts if not is_number(label)]
    if 2 * sum(map(is_tag_list, labels)) > len(label_counts):
        return next(filter(is_tag_list, labels))
    separator = detect_tag_separator(labels)
    tag_sets = {label: frozenset(split_tags(label, separator)) for label in label_counts}
    combinations = [label for label in labels if len(tag_sets[label]) > 1]
    if not combinations:
        return None
    index_lists = [label for label in combinations if all(map(str.isdecimal, tag_sets[label]))]
    if sum(map(label_counts.__getitem__, index_lists)) > _MAX_ERROR_FRACTION * label_counts.total():
        return index_lists[0]
    distinct_sets = set(tag_sets.values())
    tag_counts = Counter(tag for tags in distinct_sets for tag in tags)
    if separator:
        # Synonyms, as in "tench, Tinca tinca", do not occur in other labels. A few names may share
        # a prefix, as in "pepper, healthy", which is then not a label by itself.
        are_common = 2 * len(combinations) >= len(labels)
        tags = {
            tag
            for tag, count in tag_counts.items()
            if count > 1 and (are_common or frozenset([tag]) in distinct_sets)
        }
        matches = [label for label in combinations if tags & tag_sets[label]]
    elif len(tag_counts) < len(distinct_sets):
        # Names such as "ace of spades" share words too, but are not other labels plus a word.
        matches = [
            label
            for label in combinations
            if any(tag_sets[label] - {tag} in distinct_sets for tag in tag_sets[label])
        ]
    else:
        matches = []
    if TAG_HEADING.fullmatch(heading) or 2 * len(matches) >= len(combinations):
        return (matches or combinations)[0]
    return None
