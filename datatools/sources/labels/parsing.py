"""Parses the labels of one split as class indices or class names."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from datatools.sources.base import SplitIndex
from datatools.sources.labels.names import build_numeric_names, normalize_class_name

MAX_CLASS_COUNT = 1_000_000

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
MISSING_VALUE = re.compile(r"n/?a|nan|null|<na>|#.*[!?]|#n/a|[-?]", re.IGNORECASE)
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False, "": False}
_CLASS_FILE_HINT = "if these are all class names, list them in a file for --classes"


@dataclass(frozen=True)
class InvalidLabel:
    """A label that has no class."""

    reason: str  # follows the quoted label in a message: "is not an integer"


ParsedLabel = int | str | InvalidLabel  # a class index, a class name, or neither


def parse_integer_label(label: str) -> int | InvalidLabel:
    """Parse an int32 in any spreadsheet notation, such as `3.0` or `3,00`.

    Args:
        label: The text. `1.000` is invalid, because it may have a thousands separator.

    Returns:
        The integer, or the reason that `label` is not one.
    """
    if not NUMBER.fullmatch(label) or _THOUSANDS.fullmatch(label):
        return InvalidLabel("is not an integer")
    value = Decimal(label.replace(",", "."))
    if value != value.to_integral_value():
        return InvalidLabel("is not an integer")
    return int(value) if abs(value) < 2**31 else InvalidLabel("is too large")


@lru_cache(maxsize=256)
def parse_indicator(cell: str) -> bool | None:
    """Parse a cell of a one-hot table in any spelling. Return None if it is neither 0 nor 1."""
    if NUMBER.fullmatch(cell):
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    return _BOOLEANS.get(cell.lower())


def parse_split_labels(
    split_index: SplitIndex, known_classes: tuple[str, ...], *, has_class_file: bool
) -> dict[str, ParsedLabel]:
    """Decide whether each label of a split is a class index, a class name or invalid.

    Args:
        split_index: The split.
        known_classes: The classes of `--classes`, of the data set that is appended to, or of the
            source itself. It is empty if there are none.
        has_class_file: Whether `--classes` is set. It then replaces the class names of records.

    Returns:
        The parsed value of each label.
    """
    if split_index.has_integer_labels:
        return _parse_record_labels(split_index, has_class_file)
    label_counts, is_directory = split_index.label_counts, split_index.has_directory_labels
    known_names = set(known_classes)
    are_all_known = known_names.issuperset(label_counts)
    numeric_labels = {label for label in label_counts if NUMBER.fullmatch(label)}
    names = {label: _parse_class_name(label, known_names, is_directory) for label in label_counts}
    if len(numeric_labels) == len(label_counts):
        if are_all_known and not split_index.treats_numbers_as_indices:
            return names
        # Directories named 1 to 10 are ten classes, unless there are already names to index.
        if is_directory and all(name.isdecimal() for name in known_classes):
            return names
        return {label: _parse_class_index(label) for label in numeric_labels}
    if is_directory or not numeric_labels or are_all_known:
        return names
    if 2 * sum(label_counts[label] for label in numeric_labels) >= split_index.item_count:
        outlier = InvalidLabel(f"is not an integer, as the other labels are; {_CLASS_FILE_HINT}")
        return {
            label: _parse_class_index(label) if label in numeric_labels else outlier
            for label in label_counts
        }
    outlier = InvalidLabel(f"is a number, and the other labels are names; {_CLASS_FILE_HINT}")
    return names | dict.fromkeys(numeric_labels - known_names, outlier)


def _parse_record_labels(split_index: SplitIndex, has_class_file: bool) -> dict[str, ParsedLabel]:
    """Parse integer labels, and replace them with the source's class names if it has any."""
    indices = {label: _parse_class_index(label) for label in split_index.label_counts}
    classes = split_index.classes
    if has_class_file or not classes or classes == build_numeric_names(len(classes)):
        return dict(indices)
    names: dict[int | InvalidLabel, str] = dict(enumerate(classes))
    return {label: names.get(index, index) for label, index in indices.items()}


def _parse_class_index(label: str) -> int | InvalidLabel:
    index = parse_integer_label(label)
    if index == InvalidLabel("is not an integer"):
        return InvalidLabel("is not an integer; for float targets pass --target-type regression")
    if isinstance(index, int) and not 0 <= index < MAX_CLASS_COUNT:
        return InvalidLabel(f"is not between 0 and {MAX_CLASS_COUNT - 1:,}")
    return index


def _parse_class_name(label: str, known_names: set[str], is_directory: bool) -> ParsedLabel:
    name = normalize_class_name(label)
    if name in known_names:
        return name
    if not is_directory and MISSING_VALUE.fullmatch(name):
        return InvalidLabel(f"stands for a missing value; {_CLASS_FILE_HINT}")
    if not name or re.search("[\x00-\x1f\ud800-\udfff]", name):
        return InvalidLabel("is not a line of UTF-8 text, so it cannot name a class")
    return name
