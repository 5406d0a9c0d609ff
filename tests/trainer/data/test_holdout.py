"""`validation` keeps duplicates in one part, and a started run keeps its hold-out."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datatools
import trainer
from datatools.duplicates import groups
from tests.support.duplicates import write_photos
from tests.support.images import read_classes_by_filename
from tests.support.target_tables import convert_table
from tests.support.training import LINEAR_RECIPE
from trainer.data.holdout import encode_hold_out, split_stratified, split_validation
from trainer.errors import RunError


def convert_photos():
    """Return the data set, its training labels, and the ID of the photo in each record."""
    dataset = datatools.convert("photos")
    names = [path.rpartition("/")[2] for path in read_classes_by_filename(dataset)]
    photo_ids = np.array([int(name.partition(".")[0]) for name in names])
    return dataset, dataset.records("train").labels, photo_ids


@pytest.fixture
def dataset_with_duplicates():
    write_photos("photos/cat", range(20), qualities=[90])
    write_photos("photos/dog", range(20, 32), qualities=[95, 85, 75])
    return convert_photos()


def test_duplicates_stay_together_and_classes_keep_their_proportions(dataset_with_duplicates):
    dataset, labels, photo_ids = dataset_with_duplicates
    train_indices, val_indices = split_validation(dataset, labels, 0.25, None)
    assert not set(photo_ids[train_indices]) & set(photo_ids[val_indices])
    assert np.bincount(labels[val_indices]).tolist() == [10, 12]
    assert sorted([*train_indices, *val_indices]) == list(range(88))


def test_dataset_without_duplicates_uses_stratified_split():
    write_photos("photos/cat", range(17))
    write_photos("photos/dog", range(17, 40))
    dataset, labels, _ = convert_photos()
    train_indices, val_indices = split_validation(dataset, labels, 0.3, None)
    np.testing.assert_equal((train_indices, val_indices), split_stratified(labels, 0.3))
    assert encode_hold_out(labels, 0.3, train_indices) is None


def test_duplicates_of_test_images_are_not_held_out():
    write_photos("photos/train/cat", range(30))
    write_photos("photos/test/cat", range(12), qualities=[90], original=False)
    dataset, labels, photo_ids = convert_photos()
    _, val_indices = split_validation(dataset, labels, 0.5, None)
    assert len(val_indices) == 15
    assert photo_ids[val_indices].min() >= 12


def test_hold_out_is_not_empty_when_test_split_duplicates_train():
    for split in ("train", "test"):
        write_photos(f"photos/{split}/cat", range(12))
    dataset, labels, _ = convert_photos()
    assert len(split_validation(dataset, labels, 0.25, None)[1]) == 3


def test_stored_hold_out_does_not_run_duplicate_matcher(dataset_with_duplicates, monkeypatch):
    dataset, labels, _ = dataset_with_duplicates
    expected = split_validation(dataset, labels, 0.25, None)
    encoded = encode_hold_out(labels, 0.25, expected[0])
    monkeypatch.delattr(groups, "get_group_ids")
    for value, indices in ((encoded, expected), (None, split_stratified(labels, 0.25))):
        run = SimpleNamespace(hold_out=value)
        np.testing.assert_equal(split_validation(dataset, labels, 0.25, run), indices)
        np.testing.assert_equal(split_validation(dataset, labels, 0.25, None, run), indices)


def test_damaged_hold_out_raises_run_error(dataset_with_duplicates):
    dataset, labels, _ = dataset_with_duplicates
    with pytest.raises(RunError, match=r"hold_out in the run's record .* is damaged"):
        split_validation(dataset, labels, 0.25, SimpleNamespace(hold_out="AAAA"))


def test_run_reuses_its_hold_out_without_duplicate_matcher(dataset_with_duplicates, monkeypatch):
    dataset, labels, _ = dataset_with_duplicates
    Path("net.py").write_text(LINEAR_RECIPE)
    options = {"data": dataset.path, "out": "run", "overrides": {"validation": 0.25}}
    run = trainer.run("net.py", **options)
    train_indices, val_indices = split_validation(dataset, labels, 0.25, None)
    assert val_indices.tolist() != split_stratified(labels, 0.25)[1].tolist()
    monkeypatch.delattr(groups, "get_group_ids")
    reopened = trainer.open_run("run")
    np.testing.assert_equal(
        split_validation(dataset, labels, 0.25, reopened), (train_indices, val_indices)
    )
    assert trainer.evaluate("run", split="val").accuracy == run.val_accuracy
    assert trainer.run("net.py", **options) == run


@given(st.lists(st.integers(0, 4), min_size=1, max_size=200), st.floats(0, 0.99))
def test_stratified_split_is_a_proportional_partition(labels, fraction):
    labels = np.array(labels, np.int32)
    train_indices, val_indices = split_stratified(labels, fraction)
    assert sorted([*train_indices, *val_indices]) == list(range(len(labels)))
    assert len(val_indices) == round(len(labels) * fraction)
    expected_counts = np.bincount(labels, minlength=5) * len(val_indices) / len(labels)
    assert np.abs(np.bincount(labels[val_indices], minlength=5) - expected_counts).max() <= 1


def test_named_groups_stay_together():
    cells = [f"{n % 2},p{n // 4}" for n in range(40)]
    dataset = convert_table("path,label,patient", cells, group_column="patient")
    train_indices, val_indices = split_validation(dataset, np.arange(40) % 2, 0.2, None)
    assert len(val_indices) == 8
    assert not set(train_indices // 4) & set(val_indices // 4)


def test_regression_hold_out_is_stratified_and_restored():
    dataset = convert_table("path,age", range(40), target_type="regression")
    labels = dataset.records("train").labels
    train_indices, val_indices = split_validation(dataset, labels, 0.2, None)
    assert np.bincount(val_indices // 10).tolist() == [2] * 4
    run = SimpleNamespace(hold_out=encode_hold_out(labels, 0.2, train_indices))
    np.testing.assert_array_equal(split_validation(dataset, labels, 0.2, run)[1], val_indices)


def test_hold_out_is_unchanged_by_two_rounds_of_relabeling():
    def list_held_out_paths(dataset):
        _, indices = split_validation(dataset, dataset.records("train").labels, 0.3, None)
        return set(np.array(list(read_classes_by_filename(dataset)))[indices])

    write_photos("photos/cat", range(10), qualities=[90])
    write_photos("photos/cat", range(10, 20))
    write_photos("photos/dog", range(20, 40))
    expected = list_held_out_paths(datatools.convert("photos"))
    Path("1.csv").write_text("path,label,action\ncat/1.png,dog\ncat/11.png,dog\ncat/12.png,,drop")
    Path("2.csv").write_text("path,label,action\ndog/25.png,cat\ncat/11.png,,drop\ncat/13.png,dog")
    first = datatools.convert("photos", relabel="1.csv", out="first")
    datatools.convert("first", relabel="2.csv", out="second")
    assert list_held_out_paths(first) == expected - {"cat/12.png"}
    second = datatools.open_dataset("second")
    assert list_held_out_paths(second) == expected - {"cat/11.png", "cat/12.png"}
