"""Stored data sets as sources."""

import datatools


def test_stored_dataset_can_be_converted_again():
    sample = datatools.convert("mnist-sample")
    assert datatools.convert(sample.path, formats="npz").manifest.stored_as == ("lmdb", "npz")
    divided = datatools.convert(sample.path, split={"val": 0.25}, out="divided").manifest
    assert [split.class_counts[0] for split in divided.splits.values()] == [300, 100, 100]
