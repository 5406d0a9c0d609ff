"""What a model learns to predict for each record: a class, a set of tags, or numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

TargetType = Literal["class", "multilabel", "regression"]
TARGET_TYPES: tuple[TargetType, ...] = get_args(TargetType)

# A source item has one label string. ASCII's unit and record separators give it a structure.
VALUE_SEPARATOR = "\x1f"
TAG_TERMINATOR = "\x1e"


@dataclass(frozen=True)
class TargetSpec:
    """The `target` of `dataset.json`.

    Attributes:
        type: `class`, `multilabel` or `regression`.
        names: The names of the K classes, tags or regression outputs.
        mean: For regression, the mean of each output over the training split. Otherwise empty.
        std: The same for the standard deviation. It is 0 for a constant output.
    """

    type: TargetType = "class"
    names: tuple[str, ...] = ()
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()

    @property
    def is_class(self) -> bool:
        return self.type == "class"

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names of the classes or tags. Regression has none."""
        return () if self.type == "regression" else self.names


def format_value_label(values: Iterable[object]) -> str:
    """Build a `SourceItem.label` from one value per label column. None is a missing value."""
    return VALUE_SEPARATOR.join("" if value is None else str(value) for value in values)


def format_tag_label(tags: Iterable[object]) -> str:
    """Build a `SourceItem.label` from a list of tags, which may be empty."""
    return TAG_TERMINATOR.join(map(str, tags)) + TAG_TERMINATOR


def format_label_for_message(label: str) -> str:
    """Replace the separators in a `SourceItem.label` with printable ones."""
    tags = label.removesuffix(TAG_TERMINATOR)
    return tags.replace(TAG_TERMINATOR, "; ").replace(VALUE_SEPARATOR, "; ")
