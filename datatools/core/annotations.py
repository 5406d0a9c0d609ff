"""The per-record values that a Datum cannot hold: target vectors and group names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Annotations:
    """The targets and groups of N consecutive records.

    Attributes:
        targets: N, K values, or None if the records have class labels.
        groups: N strings in an object array, or None if the records have no groups.
    """

    targets: NDArray[np.float32] | None = None
    groups: NDArray[np.object_] | None = None

    def __bool__(self) -> bool:
        return self.targets is not None or self.groups is not None

    def select_rows(self, indices: slice | list[int]) -> Annotations:
        return Annotations(
            None if self.targets is None else self.targets[indices],
            None if self.groups is None else self.groups[indices],
        )

    def pad_targets(self, width: int) -> Annotations:
        """Append columns of zeros, for tags that were added after these records."""
        if self.targets is None:
            return self
        padding = ((0, 0), (0, width - self.targets.shape[1]))
        return Annotations(np.pad(self.targets, padding), self.groups)


def concatenate_annotations(parts: Sequence[Annotations]) -> Annotations:
    targets = [part.targets for part in parts if part.targets is not None]
    groups = [part.groups for part in parts if part.groups is not None]
    return Annotations(
        np.concatenate(targets) if targets else None, np.concatenate(groups) if groups else None
    )
