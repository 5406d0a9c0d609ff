"""Max-pooling, and its gradient. Each kernel is compiled for one window, which it unrolls.

A position in the padding is moved to the nearest pixel, which does not change the first maximum.
"""

from functools import cache
from typing import Any, NamedTuple

from trainer.kernels.graph import Pair
from trainer.kernels.native.compiler import Kernel
from trainer.kernels.native.vectors import (
    LANE_COUNT,
    Extent,
    Integer,
    Maps,
    broadcast,
    keep_equal,
    load,
    locate,
    select_less,
    store,
)


class Axis(NamedTuple):
    stride: Integer
    padding: Integer
    last_index: Integer  # of the input


class Pooling(NamedTuple):
    """`indices` has the position of each maximum within its window. `extent` is the output's.

    For the gradient, `outputs` is read and `inputs` is written.
    """

    inputs: Maps
    outputs: Maps
    indices: Maps
    extent: Extent
    rows: Axis
    columns: Axis


@cache
def create_pooling_kernel(size: Pair, *, is_padded: bool) -> Kernel:
    height, width = size

    def pool_maxima(arguments: Any) -> None:
        inputs, outputs, indices, extent, rows, columns = arguments[0]
        for image in range(extent.image_count):
            for row in range(extent.row_count):
                for channel in range(0, extent.channel_count, LANE_COUNT):
                    for column in range(extent.column_count):
                        maximum, argmax = broadcast(0), broadcast(0)
                        for index in range(height * width):
                            y = row * rows.stride - rows.padding + index // width
                            x = column * columns.stride - columns.padding + index % width
                            if is_padded:
                                y = min(max(y, 0), rows.last_index)
                                x = min(max(x, 0), columns.last_index)
                            value = load(locate(inputs, image, y, x, channel))
                            maximum = maximum if index else value
                            argmax = select_less(maximum, value, broadcast(index), argmax)
                            maximum = select_less(maximum, value, value, maximum)
                        store(locate(outputs, image, row, column, channel), maximum)
                        store(locate(indices, image, row, column, channel), argmax)

    return pool_maxima


@cache
def create_routing_kernel(size: Pair, *, is_padded: bool, accumulate: bool) -> Kernel:
    """Return the gradient's kernel. Without `accumulate`, no pixel may be in two positions."""
    height, width = size

    def route_gradient(arguments: Any) -> None:
        inputs, outputs, indices, extent, rows, columns = arguments[0]
        for image in range(extent.image_count):
            for row in range(extent.row_count):
                for channel in range(0, extent.channel_count, LANE_COUNT):
                    for column in range(extent.column_count):
                        gradient = load(locate(outputs, image, row, column, channel))
                        argmax = load(locate(indices, image, row, column, channel))
                        for index in range(height * width):
                            y = row * rows.stride - rows.padding + index // width
                            x = column * columns.stride - columns.padding + index % width
                            if is_padded:
                                y = min(max(y, 0), rows.last_index)
                                x = min(max(x, 0), columns.last_index)
                            pointer = locate(inputs, image, y, x, channel)
                            value = keep_equal(broadcast(index), argmax, gradient)
                            store(pointer, value + load(pointer) if accumulate else value)

    return route_gradient
