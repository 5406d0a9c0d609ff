"""Prevents a directory of unlabelled images, such as `test/images`, from becoming a class."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from datatools.core.error_policy import ErrorPolicy
from datatools.core.splits import parse_split_name
from datatools.errors import DataError
from datatools.sources.base import SourceItem, SplitIndex
from datatools.sources.labels.names import match_class_names
from datatools.utils.formatting import pluralize

CONTAINER_NAME = re.compile(r"(?i)(jpeg)?images?|imgs?|labels|annotations|masks")
# "train" and "valid" are absent, because they are also the names of real classes.
HELD_OUT_NAME = re.compile(
    r"(?i)(test|testing|val|validation)([ _-]?(images|data|set))?|unlabell?ed([ _-]?(images|data))?"
)
_UNKNOWN_NAME = re.compile(r"(?i)unknown|unsorted|unclassified|no[ _-]?(label|class)|dummy")


def is_placeholder(directory_name: str) -> bool:
    """Whether a directory with this name usually holds images that have no label."""
    patterns = (CONTAINER_NAME, HELD_OUT_NAME, _UNKNOWN_NAME)
    return any(pattern.fullmatch(directory_name) for pattern in patterns)


def remove_unlabelled_items(
    splits: dict[str, SplitIndex], error_policy: ErrorPolicy, *, has_class_file: bool
) -> dict[str, SplitIndex]:
    """Reject the images whose label is a placeholder, or remove them under `--skip-bad`.

    Args:
        splits: The index of each split.
        error_policy: Receives each group of unlabelled images.
        has_class_file: Whether `--classes` lists the classes.

    Returns:
        The indexes without those images. A split that has no other images is absent.

    Raises:
        DataError: Images are unlabelled and may not be skipped, or no image has a label.
    """
    retained: dict[str, SplitIndex] = {}
    for split in sorted(splits, key=lambda split: split != "train"):
        index = splits[split]
        if split == "train" or "train" not in retained:
            placeholders = _find_placeholders_by_name(index, has_class_file)
        else:
            placeholders = _find_held_out_placeholders(index, retained["train"], has_class_file)
        label_counts = Counter(
            {label: n for label, n in index.label_counts.items() if label not in placeholders}
        )
        for label in placeholders:
            if not (file_count := index.label_counts[label]):
                continue
            message = (
                f"the {split} split has {pluralize(file_count, 'file')} without labels: "
                f'"{label}" in {index.path} is not a class'
            )
            if not (label_counts or retained):
                raise DataError(
                    f"{message}. Put each class's images in a directory named after it, or convert "
                    "a table of paths and labels."
                )
            advice = "Move them to class directories, or pass --skip-bad to leave them out."
            error_policy.handle_error(message, advice)
        if not placeholders:
            retained[split] = index
        elif label_counts:
            retained[split] = _filter_by_labels(index, label_counts)
    if not retained:
        raise DataError(f"{next(iter(splits.values())).path} has no images with labels")
    return retained


def _find_placeholders_by_name(index: SplitIndex, has_class_file: bool) -> list[str]:
    """Find the placeholder labels of a split that has no training split to compare with."""
    if not index.has_directory_labels or has_class_file:
        return []
    labels = [label for label in index.label_counts if label not in (index.classes or ())]
    is_split_directory = parse_split_name(index.path.name) is not None
    if len(labels) == len(index.label_counts) and all(
        CONTAINER_NAME.fullmatch(label) or (is_split_directory and is_placeholder(label))
        for label in labels
    ):
        return labels
    return [label for label in labels if HELD_OUT_NAME.fullmatch(label)]


def _find_held_out_placeholders(
    index: SplitIndex, train_index: SplitIndex, has_class_file: bool
) -> list[str]:
    if index.has_integer_labels:
        return []
    train_classes = train_index.classes or tuple(train_index.label_counts)
    matched_labels = match_class_names(train_classes, set(index.label_counts))
    new_labels = [label for label in index.label_counts if label not in matched_labels]
    if len(index.label_counts) == 1 and len(train_index.label_counts) > 1:
        (label,) = index.label_counts
        # For loaders that require a class directory, users create a single one with any name.
        is_wrapper = (
            index.has_directory_labels
            and train_index.has_directory_labels
            and not label.isdecimal()
        )
        if is_placeholder(label) or (is_wrapper and new_labels and not has_class_file):
            return [label] if new_labels or not has_class_file else []
    if has_class_file or not index.has_directory_labels:
        return []
    return [label for label in new_labels if is_placeholder(label)]


def _filter_by_labels(index: SplitIndex, label_counts: Counter[str]) -> SplitIndex:
    def iterate_items() -> Iterator[SourceItem]:
        return (item for item in index.iterate_items() if item.label in label_counts)

    return replace(index, label_counts=label_counts, iterate_items=iterate_items)
