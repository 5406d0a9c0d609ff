"""Wraps a NumPy function in a tf.data pipeline that reads ahead of the steps."""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np
import tensorflow as tf


def prefetch_items(
    read_item: Callable[[int], Any], start: int, stop: int, thread_count: int
) -> Generator[Any]:
    """Yield `read_item(index)` as tensors, for each index in `range(start, stop)`.

    Every item must have the same structure, shapes and dtypes. An exception in `read_item` is
    raised unchanged.
    """
    first_item = read_item(start)
    first_arrays = tf.nest.flatten(first_item)
    errors: list[Exception] = []

    def read_flat_item(index: np.int64) -> list[Any]:
        try:
            return list(tf.nest.flatten(first_item if index == start else read_item(int(index))))
        except Exception as error:
            errors.append(error)
            raise

    @tf.autograph.experimental.do_not_convert
    def read_item_tensors(index: tf.Tensor) -> Any:
        dtypes = [array.dtype for array in first_arrays]
        # Under op determinism, tf.data drops the prefetch after a stateful function.
        tensors = tf.numpy_function(read_flat_item, [index], dtypes, stateful=False)
        for tensor, array in zip(tensors, first_arrays, strict=True):
            tensor.set_shape(array.shape)
        return tf.nest.pack_sequence_as(first_item, tensors)

    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.threading.private_threadpool_size = thread_count  # the shared pool runs the steps
    parallel_call_count = thread_count if thread_count > 1 else None
    try:
        items = tf.data.Dataset.range(start, stop).map(read_item_tensors, parallel_call_count)
        yield from items.prefetch(1).with_options(options)
    except tf.errors.OpError:
        if errors:
            raise errors[0] from None
        raise
