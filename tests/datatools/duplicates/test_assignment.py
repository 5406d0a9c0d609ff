from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from datatools.conversion import stratification
from datatools.duplicates.assignment import assign_groups

SPLIT_FRACTIONS = {"val": 0.1, "test": 0.1}


def propose_splits(labels, seed):
    digests = [b"%d" % index for index in range(len(labels))]
    names = stratification.assign_stratified_splits(digests, labels.tolist(), SPLIT_FRACTIONS, seed)
    return np.array([["train", "val", "test"].index(name) for name in names])


@given(st.lists(st.integers(0, 5), min_size=1, max_size=80), st.integers())
def test_records_without_duplicates_keep_their_proposed_splits(labels, seed):
    labels = np.array(labels)
    proposal = propose_splits(labels, seed)
    splits = assign_groups(labels, np.arange(len(labels)), proposal, np.zeros(len(labels), bool))
    np.testing.assert_array_equal(splits, proposal)


@given(st.integers(0, 10_000), st.integers(1, 8), st.integers(1, 30), st.booleans())
def test_groups_stay_in_one_split_and_class_quotas_are_met(seed, max_size, class_count, is_mixed):
    rng = np.random.default_rng(seed)
    group_ids = np.repeat(np.arange(120), rng.integers(1, max_size + 1, 120))
    labels = rng.integers(0, class_count, 120)[group_ids]
    if is_mixed:
        labels[::7] = rng.integers(0, class_count, len(labels[::7]))
    proposal = propose_splits(labels, seed)
    splits = assign_groups(labels, group_ids, proposal, np.zeros(len(labels), bool))
    assert len(set(zip(group_ids, splits, strict=True))) == 120
    assert set(labels[splits == 0]) == set(labels)
    counts = Counter(zip(labels, splits, strict=True))
    for split in (1, 2):
        assert abs((splits == split).sum() - len(labels) / 10) <= 2 * max_size
        for label, size in Counter(labels).items():
            assert abs(counts[label, split] - size / 10) <= 2 * max_size
