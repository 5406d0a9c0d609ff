"""What `--relabel` has changed in a training split.

A recipe's validation hold-out is a function of the training labels and their order. It is computed
from the original ones, so that runs before and after a correction validate on the same records.
"""

from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class LabelHistory:
    """The original label of each changed record, by its index before any record was dropped."""

    relabeled: dict[int, int] = field(default_factory=dict)
    dropped: dict[int, int] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.relabeled or self.dropped)

    @classmethod
    def from_json(cls, fields: dict[str, Any], record_count: int) -> Self:
        """Parse the history of a split that now has `record_count` records.

        Raises:
            ValueError: An index or a label is not an integer, or an index is out of range.
        """
        history = cls(
            **{
                name: {int(index): int(label) for index, label in labels.items()}
                for name, labels in fields.items()
            }
        )
        original_indices = range(record_count + len(history.dropped))
        if not all(index in original_indices for index in history.relabeled | history.dropped):
            raise ValueError("its label_history has an index beyond the training split")
        return history
