"""Stratified assignment of records to splits."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from datatools.conversion import stratification


@given(st.lists(st.integers(1, 40), min_size=1, max_size=30), st.floats(0.01, 0.3), st.integers())
def test_each_class_is_split_by_fraction_and_keeps_a_training_record(sizes, fraction, seed):
    labels = [label for label, size in enumerate(sizes) for _ in range(size)]
    images = [b"%d" % n for n in range(len(labels))]
    splits = stratification.assign_stratified_splits(images, labels, {"val": fraction}, seed)
    counts = Counter(zip(labels, splits, strict=True))
    for label, size in enumerate(sizes):
        assert abs(counts[label, "val"] - fraction * size) <= 1
        assert counts[label, "train"]
    if min(sizes) > 1:
        assert abs(splits.count("val") - fraction * len(labels)) <= 1
