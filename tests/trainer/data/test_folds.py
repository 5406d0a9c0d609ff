"""Folds are stratified, and keep duplicates and groups together."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datatools
from tests.support.duplicates import write_photos
from tests.support.images import read_classes_by_filename
from trainer.data.folds import NO_FOLD, assign_folds, compute_folds, split_fold
from trainer.errors import RecipeError


@given(st.lists(st.integers(0, 5), min_size=6, max_size=60), st.integers(2, 6))
def test_each_stratum_is_spread_evenly(strata, fold_count):
    folds = compute_folds(np.array(strata), np.arange(len(strata)), fold_count)
    counts = np.zeros((6, fold_count), int)
    np.add.at(counts, (strata, folds), 1)
    assert np.ptp(counts, axis=1).max() <= 1
    assert np.ptp(counts.sum(axis=0)) <= 1


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), max_size=40), st.integers(2, 5))
def test_groups_stay_together_and_no_fold_is_empty(records, fold_count):
    strata, group_ids = np.array([*records, *((index, index) for index in range(5))]).T
    folds = compute_folds(strata, group_ids, fold_count)
    assert len(set(zip(group_ids, folds, strict=True))) == len(set(group_ids))
    assert set(folds) == set(range(fold_count))


@pytest.fixture
def dataset():
    """Photo 0 is in both splits, and each training photo has one copy."""
    write_photos("photos/train/cat", range(6), qualities=[90])
    write_photos("photos/train/dog", range(6, 12), qualities=[90])
    write_photos("photos/test/cat", [0])
    write_photos("photos/test/dog", [12])
    return datatools.convert("photos")


def list_photo_ids(dataset, split):
    paths = read_classes_by_filename(dataset, split)
    return np.array([int(path.rpartition("/")[2].partition(".")[0]) for path in paths])


def test_duplicates_share_a_fold_across_splits(dataset):
    folds = assign_folds(dataset, dataset.records("train").labels, 3)
    folds_by_photo = dict(zip(list_photo_ids(dataset, "train"), folds["train"], strict=True))
    assert [folds_by_photo[id_] for id_ in list_photo_ids(dataset, "train")] == [*folds["train"]]
    assert np.bincount(folds["train"]).tolist() == [8, 8, 8]
    test_folds = dict(zip(list_photo_ids(dataset, "test"), folds["test"], strict=True))
    assert test_folds == {0: folds_by_photo[0], 12: NO_FOLD}


def test_copies_of_test_records_are_never_validation_records(dataset):
    photo_ids = list_photo_ids(dataset, "train")
    splits = [split_fold(dataset, dataset.records("train").labels, index, 3) for index in range(3)]
    assert all(sorted([*train, *val]) == list(range(24)) for train, val in splits)
    validation_indices = np.concatenate([val for _, val in splits])
    assert sorted(validation_indices) == np.flatnonzero(photo_ids).tolist()


@pytest.mark.parametrize(("fold_count", "message"), [(1, "at least 2"), (13, "form 12 groups")])
def test_impossible_fold_count_is_refused(dataset, fold_count, message):
    with pytest.raises(RecipeError, match=message):
        assign_folds(dataset, dataset.records("train").labels, fold_count)
