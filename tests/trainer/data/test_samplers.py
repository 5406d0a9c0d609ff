"""The order of the records in each epoch."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trainer import InOrder, Shuffled


@given(st.integers(1, 50), st.integers(0, 2**32 - 1), st.integers(0, 150))
def test_shuffled_epoch_is_a_permutation_from_any_start_position(record_count, seed, start):
    indices = Shuffled()(np.arange(3 * record_count), record_count, seed)
    assert (np.sort(indices.reshape(3, record_count)) == np.arange(record_count)).all()
    resumed_indices = Shuffled()(np.arange(start, 3 * record_count), record_count, seed)
    assert (resumed_indices == indices[start:]).all()


def test_shuffled_order_differs_for_each_seed_and_epoch():
    orders = [Shuffled()(np.arange(90), 30, seed).reshape(3, 30) for seed in range(3)]
    assert len(np.unique(np.concatenate(orders), axis=0)) == 9


def test_in_order_wraps_around():
    assert InOrder()(np.arange(2, 7), 3, 0).tolist() == [2, 0, 1, 2, 0]
