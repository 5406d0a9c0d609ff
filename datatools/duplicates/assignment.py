"""Assigns whole groups of records to splits, for `--split` and for a recipe's `validation`."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

TRAIN = 0
# If another split repeats more of the records than this, avoiding them would bias the hold-out.
MAX_SHARED_FRACTION = 0.5

ClassCounts = list[tuple[int, int]]  # a group's classes, each with its record count


def assign_groups(
    labels: NDArray[np.integer],
    group_ids: NDArray[np.integer],
    proposal: NDArray[np.integer],
    is_shared: NDArray[np.bool_],
) -> NDArray[np.intp]:
    """Return a split index for each record, such that each group is in one split.

    Each class has as nearly as possible the counts that `proposal` gives it, and keeps a training
    record. A proposal that satisfies all this is returned unchanged.

    Args:
        labels: The label of each record.
        group_ids: The group of each record. Lower ids take precedence among equal sizes.
        proposal: A stratified split index for each record, where 0 is the training split.
        is_shared: The records that have a copy in a split that is not being divided. Their groups
            stay in the training split, unless they are most of it.

    Returns:
        The split index of each record, shape (N,).
    """
    classes = np.unique(labels, return_inverse=True)[1]
    _, first_records, groups, sizes = np.unique(
        group_ids, return_index=True, return_inverse=True, return_counts=True
    )
    quotas = np.zeros((classes.max() + 1, proposal.max() + 1), np.intp)
    np.add.at(quotas, (classes, proposal), 1)
    allocation = _Allocation(_count_classes(groups, classes), quotas)

    locked = set(groups[is_shared].tolist()) if is_shared.mean() <= MAX_SHARED_FRACTION else set()
    for group in locked:
        allocation.assign_group(group, TRAIN)
    # Large groups go first, so that small ones can fill the remainder. So do groups of several
    # classes, which are listed under -1.
    by_size = [group for group in np.argsort(-sizes, kind="stable").tolist() if group not in locked]
    by_class: dict[int, list[int]] = defaultdict(list)
    for group in by_size:
        counts = allocation.class_counts[group]
        by_class[counts[0][0] if len(counts) == 1 else -1].append(group)
    preferred = proposal[first_records].tolist()
    mixed_groups = by_class.pop(-1, [])
    for group in mixed_groups:
        allocation.assign_group(group, allocation.choose_split(group, preferred[group]))

    # Each class's quota error is carried to the next class, so that the split totals match too.
    carried = np.zeros(quotas.shape[1], np.intp)
    for label, members in sorted(by_class.items()):
        limit = sizes[members[len(members) // 2]] - 1  # no class shifts by a whole typical group
        applied = carried.clip(-limit, limit)
        allocation.remaining_quotas[label] = (applied + allocation.remaining_quotas[label]).tolist()
        for group in members:
            allocation.assign_group(group, allocation.choose_split(group, preferred[group]))
        carried += allocation.remaining_quotas[label] - applied

    # A group of several classes may fit none of their quotas, and so leave a split short.
    totals = np.bincount(allocation.splits, sizes, minlength=quotas.shape[1])
    for split, shortfall in enumerate((quotas.sum(axis=0) - totals).tolist()[1:], start=1):
        for group in mixed_groups:
            if sizes[group] < 2 * shortfall and allocation.can_fill(group, split):
                allocation.assign_group(group, split)
                shortfall -= sizes[group]

    for split in np.setdiff1d(proposal, [TRAIN, *allocation.splits]).tolist():
        # Every group was too large for this split, which must not be empty.
        movable = (group for group in reversed(by_size) if allocation.splits[group] == TRAIN)
        if (smallest := next(filter(allocation.can_hold_out, movable), None)) is not None:
            allocation.assign_group(smallest, split)
    return np.array(allocation.splits, np.intp)[groups]


def _count_classes(groups: NDArray[np.intp], classes: NDArray[np.intp]) -> list[ClassCounts]:
    class_count = classes.max() + 1
    cells, counts = np.unique(groups * class_count + classes, return_counts=True)
    class_counts: list[ClassCounts] = [[] for _ in range(groups.max() + 1)]
    for group, label, count in np.column_stack([*np.divmod(cells, class_count), counts]).tolist():
        class_counts[group].append((label, count))
    return class_counts


class _Allocation:
    """The splits chosen so far, and the records that each class still lacks in each split."""

    def __init__(self, class_counts: list[ClassCounts], quotas: NDArray[np.intp]) -> None:
        self.class_counts = class_counts
        self.splits = [TRAIN] * len(class_counts)
        self.remaining_quotas: list[list[int]] = quotas.tolist()
        self._training_counts: list[int] = quotas.sum(axis=1).tolist()

    def can_hold_out(self, group: int) -> bool:
        return all(
            count < self._training_counts[label] for label, count in self.class_counts[group]
        )

    def can_fill(self, group: int, split: int) -> bool:
        """Return whether a training group can move to `split`, where a class of it is short."""
        is_short = any(
            self.remaining_quotas[label][split] > 0 for label, _ in self.class_counts[group]
        )
        return is_short and self.splits[group] == TRAIN and self.can_hold_out(group)

    def choose_split(self, group: int, preferred: int) -> int:
        """Return `preferred` if the group fits there, or else the split with most quota left."""
        counts = self.class_counts[group]
        split = preferred
        if any(count > self.remaining_quotas[label][preferred] for label, count in counts):
            split = max(
                range(len(self.remaining_quotas[0])),
                key=lambda other: sum(
                    count * self.remaining_quotas[label][other] for label, count in counts
                ),
            )
        return split if split == TRAIN or self.can_hold_out(group) else TRAIN

    def assign_group(self, group: int, split: int) -> None:
        self.splits[group] = split
        for label, count in self.class_counts[group]:
            self.remaining_quotas[label][split] -= count
            if split != TRAIN:
                self._training_counts[label] -= count
