"""Maps the labels of all splits to indices in one list of classes."""

from collections.abc import Sequence
from dataclasses import dataclass

from datatools.errors import DataError, OptionRequiredError
from datatools.sources.base import SplitIndex
from datatools.sources.labels.class_files import ClassFile
from datatools.sources.labels.names import (
    build_numeric_names,
    casefold_class_name,
    match_class_names,
    normalize_class_name,
    sort_class_names,
)
from datatools.sources.labels.parsing import (
    MAX_CLASS_COUNT,
    InvalidLabel,
    ParsedLabel,
    parse_split_labels,
)
from datatools.utils.log import get_logger

logger = get_logger(__name__)

LabelMap = dict[str, int | InvalidLabel]  # the class index of each unparsed label


@dataclass(frozen=True)
class ClassMap:
    """The classes of a data set, and the `LabelMap` of each split."""

    classes: tuple[str, ...]
    label_maps: dict[str, LabelMap]


def build_class_map(
    splits: dict[str, SplitIndex],
    class_file: ClassFile | None = None,
    base_classes: tuple[str, ...] | None = None,
) -> ClassMap:
    """Assign a class to each label of each split.

    Args:
        splits: The index of each split.
        class_file: The file of `--classes`, which then lists all classes.
        base_classes: The classes of the data set that is appended to. New ones follow them.

    Returns:
        The classes, and each label's index or the reason that it has none.

    Raises:
        DataError: The labels are ambiguous, or offset against `class_file`.
    """
    listed_classes = class_file.names if class_file else None
    source_classes = next((index.classes for index in splits.values() if index.classes), None)
    known_classes = listed_classes or base_classes or source_classes or ()
    parsed_labels = {
        split: parse_split_labels(index, known_classes, has_class_file=bool(class_file))
        for split, index in splits.items()
    }
    all_labels = [label for labels in parsed_labels.values() for label in labels.values()]
    names = {label for label in all_labels if isinstance(label, str)}
    numbers = {label for label in all_labels if isinstance(label, int)}
    if class_file:
        classes = class_file.names
        index_by_name = class_file.aliases | match_class_names(classes, names)
        _reject_repeated_names(class_file, names - set(index_by_name))
        index_by_number = _map_class_file_labels(class_file, numbers)
    else:
        classes, index_by_name = _infer_classes(splits, known_classes, names, numbers)
        index_by_number = {index: index for index in range(len(classes))}

    def get_class_index(label: ParsedLabel) -> int | InvalidLabel:
        if isinstance(label, str):
            return index_by_name.get(label, InvalidLabel("is not among the names in --classes"))
        if isinstance(label, int) and label not in index_by_number:
            first, last = min(index_by_number), max(index_by_number)
            return InvalidLabel(f"has no class: their labels run from {first} to {last}")
        return index_by_number[label] if isinstance(label, int) else label

    label_maps = {
        split: {text: get_class_index(label) for text, label in labels.items()}
        for split, labels in parsed_labels.items()
    }
    return ClassMap(classes, label_maps)


def _infer_classes(
    splits: dict[str, SplitIndex],
    known_classes: tuple[str, ...],
    names: set[str],
    numbers: set[int],
) -> tuple[tuple[str, ...], dict[str, int]]:
    """Extend `known_classes` to cover all labels. Return the classes and each name's index."""
    if names and numbers and not known_classes:
        if not all(name.isdecimal() and int(name) < MAX_CLASS_COUNT for name in names):
            raise OptionRequiredError(
                "some splits give their labels as numbers and others as names. Pass --classes "
                "with a file that has the names in the order of the numbers."
            )
        index_by_name = {name: int(name) for name in names}
        return build_numeric_names(max(*numbers, *index_by_name.values()) + 1), index_by_name
    classes = known_classes
    if numbers and known_classes == build_numeric_names(len(known_classes)):
        classes = build_numeric_names(max(len(known_classes), max(numbers) + 1))
    classes += sort_class_names(names - set(match_class_names(classes, names)))
    _reject_case_variants(splits, classes[len(known_classes) :])
    return classes, match_class_names(classes, names)


def _map_class_file_labels(class_file: ClassFile, used_labels: set[int]) -> dict[int, int]:
    """Map each label that the class file covers to the index of its name.

    A label just outside that range suggests that all names are offset. Skipping its images would
    hide that, so it is an error here, where `--skip-bad` does not apply.
    """
    path, names, count = class_file.path, class_file.names, len(class_file.names)
    labels: Sequence[int] = class_file.labels or range(count)
    if not class_file.labels and count > 1 and used_labels == set(range(1, count + 1)):
        logger.info(f"the labels run from 1 to {count}, so label 1 is the first name in {path}")
        labels = range(1, count + 1)
    if class_file.may_start_with_header and count > 2 and used_labels == set(range(count - 1)):
        raise DataError(
            f'{path} has one more name than the images have labels, so "{names[0]}" may be a '
            f'header. Remove it if so; otherwise give each name its label, as in "0,{names[0]}".'
        )
    unknown_labels = used_labels.difference(labels)
    if class_file.labels and labels[0] in used_labels:
        unknown_labels = {label for label in unknown_labels if label < labels[0]}
    elif labels[0] in used_labels and count not in unknown_labels:
        unknown_labels = set()
    if unknown_labels:
        raise DataError(
            f"the label {min(unknown_labels)} has no class: the labels of the {count:,} names in "
            f"{path} run from {labels[0]} to {labels[-1]}, and those of the images from "
            f"{min(used_labels)} to {max(used_labels)}. Add any missing name, or give each name "
            f'the label that its images have, as in "{min(used_labels)},{names[0]}".'
        )
    return {label: index for index, label in enumerate(labels)}


def _reject_repeated_names(class_file: ClassFile, unmatched_names: set[str]) -> None:
    repeated_names = set(map(casefold_class_name, class_file.repeated_names))
    if ambiguous := [n for n in unmatched_names if casefold_class_name(n) in repeated_names]:
        raise DataError(
            f'{class_file.path} has "{min(ambiguous)}" more than once, so the images with that '
            "label fit several classes. Give each class its own name, or remove the repeated line."
        )


def _reject_case_variants(splits: dict[str, SplitIndex], names: Sequence[str]) -> None:
    """Reject pairs such as `Cat` and `cat`, which may be typos, unless sibling directories."""
    first_spellings: dict[str, str] = {}
    for name in names:
        pair = {name, first_spellings.setdefault(casefold_class_name(name), name)}
        if len(pair) == 1 or any(
            index.has_directory_labels
            and pair <= set(map(normalize_class_name, index.label_counts))
            for index in splits.values()
        ):
            continue
        locations = {
            normalize_class_name(label): index.find_label_location(label)
            for index in splits.values()
            for label in index.label_counts
            if normalize_class_name(label) in pair
        }
        variants = " and ".join(f'"{label}" ({location})' for label, location in locations.items())
        raise OptionRequiredError(
            f"the labels {variants} differ only in letter case or in how they are typed. Pass "
            "--classes with a file that has one of them to merge them, or both to keep them apart."
        )
