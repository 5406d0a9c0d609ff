"""Directories of unlabelled images."""

import pytest

import datatools
from datatools.errors import DataError
from tests.support.images import write_images, write_list


@pytest.mark.parametrize("directory", ["unknown", "images", "test", "test_stg1", "."])
def test_unlabelled_test_split_is_rejected_or_skipped(directory):
    write_images("photos", f"train/cat/a.png train/dog/b.png test/{directory}/c.png")
    with pytest.raises(DataError, match=r"the test split has .*labels"):
        datatools.convert("photos")
    manifest = datatools.convert("photos", skip_bad=True).manifest
    assert (manifest.classes, list(manifest.splits)) == (("cat", "dog"), ["train"])


def test_explicitly_named_split_is_checked_for_labels():
    write_images("photos", "a/cat/a.png a/dog/b.png b/unknown/c.png")
    with pytest.raises(DataError, match="the test split has 1 file without labels"):
        datatools.convert({"train": "photos/a", "test": "photos/b"})


@pytest.mark.parametrize("names", ["images/a.png", "train/images/a.png train/labels/a.txt"])
def test_source_without_labels_cannot_be_skipped(names):
    with pytest.raises(DataError, match=r'"images" in .* is not a class'):
        datatools.convert(write_images("photos", names), skip_bad=True)


def test_test_directory_is_a_class_only_if_listed():
    write_images("photos", "cat/a.png dog/b.png test/c.png")
    with pytest.raises(DataError, match='"test" in photos is not a class'):
        datatools.convert("photos")
    write_list("photos/classes.txt", "cat\ndog\ntest")
    assert datatools.convert("photos").manifest.classes == ("cat", "dog", "test")


def test_unknown_is_a_class_if_training_split_has_it():
    write_images("photos", "train/cat/a train/unknown/b test/cat/c test/unknown/d")
    assert datatools.convert("photos").records("test").labels.tolist() == [0, 1]
