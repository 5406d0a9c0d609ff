"""Assigns new records to splits under `--split` and `--append`, keeping duplicates together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from datatools.conversion.stratification import assign_stratified_splits
from datatools.core.keys import extract_filename
from datatools.core.splits import SPLITS
from datatools.duplicates.assignment import TRAIN, assign_groups
from datatools.duplicates.groups import find_inherited_splits
from datatools.duplicates.matching import Matches
from datatools.duplicates.named_groups import compute_name_ids, merge_named_groups
from datatools.utils.formatting import format_truncated_list, pluralize
from datatools.utils.log import get_logger

logger = get_logger(__name__)

_MAX_LISTED_NAMES = 5


def assign_appended_records(
    matches: Matches,
    group_ids: NDArray[np.intp],
    old_splits: NDArray[np.intp],
    new_splits: NDArray[np.intp],
    group_names: NDArray[np.object_] | None = None,
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Assign appended records to the splits of their duplicates. Old records never move.

    Args:
        matches: The matches among the old and the new records.
        group_ids: The group id of each record.
        old_splits: The index in `SPLITS` of each old record's split.
        new_splits: The same for the new records, as their source gives them.
        group_names: The name of each record's group. It takes precedence over duplicates.

    Returns:
        The split of each new record, and whether that is final or `--split` may still change it.
    """
    splits, old_count = np.concatenate([old_splits, new_splits]), len(old_splits)
    source_masks, is_old = 1 << splits, np.arange(len(splits)) < old_count
    masks = find_inherited_splits(matches, group_ids, source_masks * is_old)
    first_splits = np.array([(mask & -mask).bit_length() - 1 for mask in range(1 << len(SPLITS))])
    if group_names is not None:
        group_ids, name_ids = (
            merge_named_groups(group_ids, group_names),
            compute_name_ids(group_names),
        )
        # A group goes where its old records are, or else its duplicates, or else their groups.
        own_masks = _combine_masks(source_masks * is_old, name_ids)
        masks = np.where(own_masks, own_masks, _combine_masks(masks, name_ids))
        masks = np.where(masks, masks, _combine_masks(masks, group_ids))
        masks = np.where(own_masks, own_masks, masks & -masks)
    inherited_splits = np.where(masks & source_masks, splits, first_splits[masks])
    # A group of only new records goes to the last split that the source gives any of them.
    last_splits = np.full(group_ids.max() + 1, TRAIN)
    np.maximum.at(last_splits, group_ids[masks == 0], splits[masks == 0])
    assigned_splits = np.where(masks, inherited_splits, last_splits[group_ids])[old_count:]
    return assigned_splits, (masks[old_count:] != 0) | (assigned_splits != TRAIN)


def _combine_masks(masks: NDArray[np.intp], ids: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return, for each record, the union of the masks of all records with its id."""
    unions = np.zeros(ids.max() + 1, np.intp)
    np.bitwise_or.at(unions, ids, masks)
    return unions[ids]


def split_training_records(
    digests: Sequence[bytes],
    labels: NDArray[np.int32],
    group_ids: NDArray[np.intp],
    is_shared: NDArray[np.bool_],
    fractions: Mapping[str, float],
    seed: int,
) -> NDArray[np.intp]:
    """Divide training records by `fractions`. The result is independent of their order.

    Args:
        digests: The digest of each record's image.
        labels: The stratum of each record.
        group_ids: The group id of each record.
        is_shared: Which records have a duplicate in one of the source's other splits.
        fractions: The fraction of each class for val and test.
        seed: The value of `--seed`.

    Returns:
        The index in `SPLITS` of each record's split.
    """
    split_names = ["train", *fractions]
    proposed_names = assign_stratified_splits(digests, labels.tolist(), fractions, seed)
    proposed_splits = np.array([split_names.index(name) for name in proposed_names])
    order = np.lexsort((labels, np.array(digests)))
    assigned_splits = np.empty_like(proposed_splits)
    assigned_splits[order] = assign_groups(
        labels[order], group_ids[order], proposed_splits[order], is_shared[order]
    )
    return np.take([SPLITS.index(name) for name in split_names], assigned_splits)


def log_moved_records(
    record_keys: Sequence[bytes],
    source_splits: NDArray[np.intp],
    assigned_splits: NDArray[np.intp],
    *,
    has_groups: bool,
) -> None:
    """Log the appended records that are not in the split that their source gave them."""
    moved_names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for index in np.flatnonzero(source_splits != assigned_splits).tolist():
        name = extract_filename(record_keys[index]) or record_keys[index]
        move = SPLITS[source_splits[index]], SPLITS[assigned_splits[index]]
        moved_names[move].append(name.decode(errors="replace"))
    for (source, target), names in moved_names.items():
        logger.info(
            f"moved {pluralize(len(names), 'new record')} from {source} to {target}, which has the "
            f"{'same groups or ' if has_groups else 'same or '}nearly the same images: "
            f"{format_truncated_list(names, _MAX_LISTED_NAMES)}"
        )
