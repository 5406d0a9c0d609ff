"""Resamples images with a separable filter that differs for each image."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from trainer.kernels.native import vectors
from trainer.kernels.native.compiler import BytePointer, IntegerPointer, Kernel
from trainer.kernels.native.vectors import LANE_COUNT, VECTOR, Extent, Integer, Pointer, load, store

_broadcast_float = vectors.define_intrinsic(VECTOR(types.float32))(vectors.emit_broadcast)


class Taps(NamedTuple):
    """The filter of one axis. Both arrays have the shape (output size, `tap_count`)."""

    offsets: IntegerPointer  # of the input's rows or columns, in elements
    weights: Pointer
    tap_count: Integer


class Settings(NamedTuple):
    """Sets one image, `target`, to `resampled * scales + offsets`. All arrays are contiguous.

    `scales` and `offsets` have a value for each element of an output row. `input_row` and
    `output_row` are scratch memory, each one vector longer than a row.
    """

    target: Pointer
    extent: Extent
    rows: Taps
    columns: Taps
    scales: Pointer
    offsets: Pointer
    input_row: Pointer
    output_row: Pointer


class Resampling(NamedTuple):
    """Both pointers are the input image. A kernel reads the one of its own type."""

    byte_source: BytePointer
    float_source: Pointer
    settings: Settings


@cache
def create_resampling_kernel(tap_count: int, *, reads_bytes: bool) -> Kernel:
    """Return the kernel for a horizontal filter of `tap_count` taps, which it unrolls."""

    def resample_image(arguments: Any) -> None:
        byte_source, float_source, settings = arguments[0]
        target, extent, rows, columns, scales, offsets, input_row, output_row = settings
        _, height, width, channel_count = extent
        start, stop = columns.offsets[0], 0
        for tap in range(width * tap_count):
            start = min(start, columns.offsets[tap])
            stop = max(stop, columns.offsets[tap] + channel_count)
        sums = input_row + start
        for row in range(height):
            for index in range(stop - start):
                sums[index] = 0
            for tap in range(row * rows.tap_count, (row + 1) * rows.tap_count):
                weight, row_start = rows.weights[tap], rows.offsets[tap] + start
                for index in range(stop - start if weight else 0):
                    if reads_bytes:
                        sums[index] += weight * np.float32(byte_source[row_start + index])
                    else:
                        sums[index] += weight * float_source[row_start + index]
            # The last vector of a pixel may extend into the next pixel, so it is stored first.
            for channel in range((channel_count - 1) // LANE_COUNT * LANE_COUNT, -1, -LANE_COUNT):
                for column in range(width):
                    total = vectors.broadcast(0)
                    for index in range(tap_count):
                        tap = column * tap_count + index
                        pixel = load(input_row + channel + columns.offsets[tap])
                        total = total + _broadcast_float(columns.weights[tap]) * pixel
                    store(output_row + (column * channel_count + channel), total)
            outputs = target + row * width * channel_count
            for index in range(width * channel_count):
                outputs[index] = output_row[index] * scales[index] + offsets[index]

    return resample_image
