"""The passes of batch normalization, bias, residual sum and ReLU, and of their gradients.

A caller omits an operand by passing constants with strides of 0. Sums are taken over each row
before they are added to a task's total, which limits their rounding error. Channels are the
innermost loop, because sequential reads from memory are twice as fast as strided ones.
"""

import math
from typing import Any, NamedTuple

from numba.extending import register_jitable

from trainer.kernels.native.vectors import (
    LANE_COUNT,
    Extent,
    Integer,
    Maps,
    Pointer,
    broadcast,
    load,
    locate,
    select_less,
    store,
)

# The sums of a task. For each vector of channels, it has these vectors in this order.
SUM_COUNT = 6
FIRST_SUM, SECOND_SUM, PIVOT, PIXEL_COUNT, _FIRST_ROW_SUM, _SECOND_ROW_SUM = range(
    0, SUM_COUNT * LANE_COUNT, LANE_COUNT
)


@register_jitable(forceinline=True)
def add_to_row_sums(all_sums: Any, channel: int, first_term: Any, second_term: Any) -> None:
    sums = all_sums + SUM_COUNT * channel
    store(sums + _FIRST_ROW_SUM, load(sums + _FIRST_ROW_SUM) + first_term)
    store(sums + _SECOND_ROW_SUM, load(sums + _SECOND_ROW_SUM) + second_term)


@register_jitable(forceinline=True)
def flush_row_sums(all_sums: Any, channel_count: int, accumulate: int) -> None:
    """Move the row's sums to the totals, or add them if `accumulate` is not 0, and leave zeros."""
    zero = broadcast(0)
    for channel in range(0, channel_count, LANE_COUNT):
        sums = all_sums + SUM_COUNT * channel
        first_sum, second_sum = load(sums + _FIRST_ROW_SUM), load(sums + _SECOND_ROW_SUM)
        store(sums + FIRST_SUM, first_sum + (load(sums + FIRST_SUM) if accumulate else zero))
        store(sums + SECOND_SUM, second_sum + (load(sums + SECOND_SUM) if accumulate else zero))
        store(sums + _FIRST_ROW_SUM, zero)
        store(sums + _SECOND_ROW_SUM, zero)


class Combination(NamedTuple):
    """Sets `target` to `max(first_scale * first + second_scale * second + offset, minimum)`."""

    first: Maps
    second: Maps
    target: Maps
    extent: Extent
    first_scale: Pointer
    second_scale: Pointer
    offset: Pointer
    minimum: Pointer


def combine_maps(arguments: Any) -> None:
    first, second, target, extent, first_scales, second_scales, offsets, minima = arguments[0]
    for image in range(extent.image_count):
        for row in range(extent.row_count):
            for column in range(extent.column_count):
                for channel in range(0, extent.channel_count, LANE_COUNT):
                    first_scale, offset = load(first_scales + channel), load(offsets + channel)
                    second_scale, minimum = load(second_scales + channel), load(minima + channel)
                    y = offset + first_scale * load(locate(first, image, row, column, channel))
                    y = y + second_scale * load(locate(second, image, row, column, channel))
                    y = select_less(y, minimum, minimum, y)  # keeps NaN
                    store(locate(target, image, row, column, channel), y)


class Moments(NamedTuple):
    """Sums the differences of `source` from its first pixel, and their squares.

    Without that pivot, a mean much greater than the deviation would cancel the variance's digits.
    """

    source: Maps
    extent: Extent
    sums: Pointer
    accumulate: Integer


def sum_moments(arguments: Any) -> None:
    source, extent, all_sums, accumulate = arguments[0]
    pixel_count = broadcast(extent.image_count * extent.row_count * extent.column_count)
    for channel in range(0, extent.channel_count, LANE_COUNT):
        sums = all_sums + SUM_COUNT * channel
        if accumulate:
            store(sums + PIXEL_COUNT, pixel_count + load(sums + PIXEL_COUNT))
        else:
            store(sums + PIXEL_COUNT, pixel_count)
            store(sums + PIVOT, load(source.start + channel))
    for image in range(extent.image_count):
        for row in range(extent.row_count):
            for column in range(extent.column_count):
                for channel in range(0, extent.channel_count, LANE_COUNT):
                    pivot = load(all_sums + (SUM_COUNT * channel + PIVOT))
                    difference = load(locate(source, image, row, column, channel)) - pivot
                    add_to_row_sums(all_sums, channel, difference, difference * difference)
            flush_row_sums(all_sums, extent.channel_count, accumulate + image + row)


class Gate(NamedTuple):
    """Sets `target` to `first + second` where `mask` is positive, and to 0 elsewhere.

    It sums `target`, and `target * (inputs - mean)`: the gradients of an offset and a scale.
    """

    first: Maps
    second: Maps
    mask: Maps
    inputs: Maps
    target: Maps
    extent: Extent
    mean: Pointer
    sums: Pointer
    accumulate: Integer


def gate_gradient(arguments: Any) -> None:
    first, second, mask, inputs, target, extent, means, all_sums, accumulate = arguments[0]
    zero = broadcast(0)
    for image in range(extent.image_count):
        for row in range(extent.row_count):
            for column in range(extent.column_count):
                for channel in range(0, extent.channel_count, LANE_COUNT):
                    gradient = load(locate(first, image, row, column, channel))
                    gradient = gradient + load(locate(second, image, row, column, channel))
                    output = load(locate(mask, image, row, column, channel))
                    gradient = select_less(zero, output, gradient, zero)
                    store(locate(target, image, row, column, channel), gradient)
                    x = load(locate(inputs, image, row, column, channel))
                    add_to_row_sums(
                        all_sums, channel, gradient, gradient * (x - load(means + channel))
                    )
            flush_row_sums(all_sums, extent.channel_count, accumulate + image + row)


class ChannelValues(NamedTuple):
    """One value for each channel. The output is `gain * inputs + shift`."""

    scale: Pointer
    offset: Pointer
    epsilon: Pointer
    mean: Pointer
    variance: Pointer
    gain: Pointer
    shift: Pointer
    # The input's gradient is `gain * gradient + gradient_gain * inputs + gradient_shift`.
    gradient_gain: Pointer
    gradient_shift: Pointer


class Reduction(NamedTuple):
    """Adds up the sums of all tasks in float64, and updates `values`."""

    values: ChannelValues
    sums: Pointer
    task_stride: Integer
    task_count: Integer
    channel_count: Integer
    pixel_count: Integer  # in the batch


def reduce_moments(arguments: Any) -> None:
    values, all_sums, task_stride, task_count, channel_count, pixel_count = arguments[0]
    for channel in range(channel_count):
        lane = channel % LANE_COUNT
        start = SUM_COUNT * (channel - lane) + lane
        pivot, first_sum, second_sum = all_sums[start + PIVOT] + 0.0, 0.0, 0.0
        for task in range(task_count):
            sums = all_sums + (start + task * task_stride)
            distance = sums[PIVOT] - pivot
            moved_sum = sums[FIRST_SUM] + distance * sums[PIXEL_COUNT]
            first_sum += moved_sum
            second_sum += sums[SECOND_SUM] + distance * (sums[FIRST_SUM] + moved_sum)
        mean = pivot + first_sum / pixel_count
        variance = abs(second_sum - first_sum * first_sum / pixel_count) / pixel_count
        gain = values.scale[channel] / math.sqrt(variance + values.epsilon[channel])
        values.mean[channel], values.variance[channel] = mean, variance
        values.gain[channel], values.shift[channel] = gain, values.offset[channel] - gain * mean


def reduce_gradient_sums(arguments: Any) -> None:
    values, all_sums, task_stride, task_count, channel_count, pixel_count = arguments[0]
    for channel in range(channel_count):
        lane = channel % LANE_COUNT
        first_sum, second_sum = 0.0, 0.0
        for task in range(task_count):
            sums = all_sums + (SUM_COUNT * (channel - lane) + lane + task * task_stride)
            first_sum += sums[FIRST_SUM]
            second_sum += sums[SECOND_SUM]
        factor = -values.gain[channel] / pixel_count
        gain = factor * second_sum / (values.variance[channel] + values.epsilon[channel])
        values.gradient_gain[channel] = gain
        values.gradient_shift[channel] = factor * first_sum - gain * values.mean[channel]
