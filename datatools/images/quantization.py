"""Converts stored pixels of any dtype and channel count to 8-bit gray or colour images."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

ValueRange = tuple[float, float]  # the values that map to 0 and to 255
UINT8_RANGE: ValueRange = (0, 255)


def compute_value_range(arrays: Iterable[NDArray[Any]]) -> ValueRange:
    """Return the minimum and maximum over `arrays`, or `UINT8_RANGE` if they span no range."""
    low, high = np.inf, -np.inf
    for array in arrays:
        low, high = min(low, float(array.min())), max(high, float(array.max()))
    return (low, high) if low < high else UINT8_RANGE


def quantize_images(pixels: NDArray[Any], value_range: ValueRange) -> NDArray[np.uint8]:
    """Convert images to uint8 with one or three channels.

    Args:
        pixels: Images of shape (N, C, H, W).
        value_range: The values that map to 0 and 255. It is ignored for uint8 `pixels`.

    Returns:
        Shape (N, C, H, W) if C is 1 or 3. Otherwise the channels are tiled as (N, 1, H, C * W).
    """
    if pixels.dtype != np.uint8:
        low, high = value_range
        scaled = (pixels.clip(low, high) - low) * (255 / (high - low))
        pixels = scaled.round().astype(np.uint8)
    image_count, channel_count, height, _ = pixels.shape
    if channel_count in (1, 3):
        return pixels
    return pixels.transpose(0, 2, 1, 3).reshape(image_count, 1, height, -1)
