"""Resamples a batch of images on the kernels' threads."""

import ctypes
import math
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainer.kernels import memory
from trainer.kernels.memory import Floats, round_up
from trainer.kernels.native import resampling
from trainer.kernels.native.vectors import CACHE_LINE_SIZE, LANE_COUNT, Extent
from trainer.kernels.scheduler import FIRST_ITEM, THREAD_INDEX, Launch, Phase, Schedule

type Filter = tuple[NDArray[np.integer], Floats]
"""The input indices and the weights of one axis, both of shape (tap, image, output size)."""

_unused_outputs: deque[Floats] = deque(maxlen=2)


def resample_images(
    images: NDArray[Any], rows: Filter, columns: Filter, scale: Any, offset: Any, thread_count: int
) -> Floats:
    """Filter both axes of each image, and then apply an affine function to each channel.

    Args:
        images: N, H, W, C, as uint8 or float32.
        rows: The vertical filter. An index outside the image is clipped.
        columns: The horizontal filter, likewise.
        scale: A factor, or one for each channel.
        offset: A term that is added after `scale`, or one for each channel.
        thread_count: The number of threads, which does not affect the result.

    Returns:
        N, output height, output width, C.
    """
    image_count, input_height, input_width, channel_count = images.shape
    shape = image_count, rows[0].shape[2], columns[0].shape[2], channel_count
    outputs, arrays = _allocate_outputs(math.prod(shape)).reshape(shape), []

    def locate_part(values: Any, dtype: Any, part_index: Any = 0) -> Any:
        arrays.append(np.ascontiguousarray(values, dtype))  # the kernel holds only the address
        return arrays[-1].ctypes.data + part_index * arrays[-1][0].nbytes

    def locate_taps(taps: Filter, input_size: int, stride: int) -> resampling.Taps:
        indices, weights = (np.moveaxis(array, 0, 2) for array in taps)
        return resampling.Taps(
            locate_part(indices.clip(0, input_size - 1) * np.intp(stride), np.intp, FIRST_ITEM),
            locate_part(weights, np.float32, FIRST_ITEM),
            indices.shape[2],
        )

    scratch_size = round_up(
        max(input_width, shape[2]) * channel_count + LANE_COUNT, CACHE_LINE_SIZE
    )
    scratch = memory.allocate_zeros(2 * thread_count * scratch_size).reshape(2, thread_count, -1)
    settings = resampling.Settings(
        locate_part(outputs, np.float32, FIRST_ITEM),
        Extent(1, *shape[1:]),
        locate_taps(rows, input_height, input_width * channel_count),
        locate_taps(columns, input_width, channel_count),
        *(locate_part(np.broadcast_to(x, shape[2:]), np.float32) for x in (scale, offset)),
        *(locate_part(thread_rows, np.float32, THREAD_INDEX) for thread_rows in scratch),
    )
    reads_bytes = images.dtype == np.uint8
    source = locate_part(images, np.uint8 if reads_bytes else np.float32, FIRST_ITEM)
    kernel = resampling.create_resampling_kernel(
        settings.columns.tap_count, reads_bytes=reads_bytes
    )
    launch = Launch(kernel, resampling.Resampling(source, source, settings))
    Schedule([Phase(image_count, image_count, 1, [launch])], thread_count).run()
    return outputs


def _allocate_outputs(size: int) -> Floats:
    """Reuse an earlier result's memory, since new pages take half as long as the resampling."""
    array = np.empty(0, np.float32)
    with suppress(IndexError):
        array = _unused_outputs.pop()
    if array.size != size:
        array = memory.allocate_zeros(size)
    # Every view of the result, and every tensor that shares its memory, keeps `owner` alive.
    owner = (ctypes.c_float * size).from_buffer(array.data)
    weakref.finalize(owner, _unused_outputs.append, array)
    return np.frombuffer(owner, np.float32)
