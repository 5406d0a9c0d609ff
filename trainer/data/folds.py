"""Divides the training split into the folds of a cross-validation.

The folds depend only on the data, not on a run's seed, so that runs are compared on the same
records. They are stratified, and duplicates and the groups of `--group-column` share a fold.
"""

import numpy as np
from numpy.typing import NDArray

from datatools.core.stratification import compute_strata
from datatools.duplicates.assignment import MAX_SHARED_FRACTION, assign_groups
from datatools.formats.annotations import read_annotations
from datatools.storage.dataset import Dataset
from trainer.data import rng
from trainer.data.samplers import Indices
from trainer.errors import RecipeError

NO_FOLD = -1


def assign_folds(
    dataset: Dataset, labels: NDArray[np.int32], fold_count: int
) -> dict[str, NDArray[np.intp]]:
    """Return the fold index of each record, by split.

    Only the training split is divided. A record of another split has the fold of its duplicates
    or its group in the training split, or `NO_FOLD` if it has none.

    Args:
        dataset: The data set.
        labels: The labels of its training split.
        fold_count: The number of folds.

    Raises:
        RecipeError: `fold_count` is below 2, or the training split has too few groups for it.
    """
    from datatools.duplicates.groups import get_group_ids  # imports the matcher

    if fold_count < 2:
        raise RecipeError(f"folds={fold_count} is too few: a cross-validation needs at least 2")
    strata = labels
    if (targets := read_annotations(dataset.get_lmdb_path("train")).targets) is not None:
        strata = compute_strata(targets, dataset.manifest.target.type)
    group_ids = get_group_ids(dataset)
    train_ids = group_ids["train"]
    if (group_count := len(np.unique(train_ids))) < fold_count:
        raise RecipeError(
            f"folds={fold_count} cannot divide the {len(train_ids):,} training records of "
            f"{dataset.manifest.name}, which form {group_count:,} groups that must each stay in "
            "one fold. Use fewer folds, or more data."
        )
    folds_by_group = np.full(max(ids.max(initial=0) for ids in group_ids.values()) + 1, NO_FOLD)
    folds_by_group[train_ids] = compute_folds(strata, train_ids, fold_count)
    return {split: folds_by_group[ids] for split, ids in group_ids.items()}


def split_fold(
    dataset: Dataset, labels: NDArray[np.int32], fold_index: int, fold_count: int
) -> tuple[Indices, Indices]:
    """Return the training and validation indices of one fold, for selecting a model or a setting.

    As in a recipe's hold-out, a record with a duplicate in the test split is never a validation
    record, unless such records are most of the fold.

    Raises:
        RecipeError: As for `assign_folds`.
    """
    from datatools.duplicates.groups import get_group_ids

    is_held_out = assign_folds(dataset, labels, fold_count)["train"] == fold_index
    if "test" in (group_ids := get_group_ids(dataset)):
        is_shared = np.isin(group_ids["train"], group_ids["test"])
        if is_shared[is_held_out].mean() <= MAX_SHARED_FRACTION:
            is_held_out &= ~is_shared
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def compute_folds(
    strata: NDArray[np.integer], group_ids: NDArray[np.integer], fold_count: int
) -> NDArray[np.intp]:
    """Return a fold index for each record, such that each group is in one fold and none is empty.

    Args:
        strata: The stratum of each record, which is spread evenly over the folds.
        group_ids: The group of each record. There must be at least `fold_count` groups.
        fold_count: The number of folds.
    """
    positions = np.arange(len(strata))
    proposal = np.empty(len(strata), np.intp)
    proposal[np.lexsort((rng.generate_bits(0, "folds", positions), strata))] = (
        positions % fold_count
    )
    if len(np.unique(group_ids)) == len(strata):
        return proposal
    folds = assign_groups(strata, group_ids, proposal, np.zeros(len(strata), bool))
    for empty_fold in np.setdiff1d(np.arange(fold_count), folds):
        group_folds = folds[np.unique(group_ids, return_index=True)[1]]
        donor_fold = np.bincount(group_folds).argmax()
        folds[group_ids == group_ids[folds == donor_fold].max()] = empty_fold
    return folds
