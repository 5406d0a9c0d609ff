"""The tf.data pipeline that reads ahead."""

import threading

import numpy as np

from trainer.engines.tensorflow.prefetch import prefetch_items


def test_items_are_read_concurrently_and_yielded_in_order():
    barrier = threading.Barrier(3, timeout=60)

    def read_block(index):
        if 1 <= index <= 3:
            barrier.wait()
        return np.array([index])

    assert [int(block[0]) for block in prefetch_items(read_block, 0, 6, thread_count=3)] == list(
        range(6)
    )
