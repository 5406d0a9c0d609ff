"""Resizes images, and converts between gray and RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.core.manifest import Fit
from datatools.errors import DataError
from datatools.utils.formatting import format_dimensions

Size = tuple[int, int]  # height, width

# For one stored image. The mean's accumulators take over 100 bytes for each pixel.
MAX_RECORD_PIXELS = 4096 * 4096

# The weights of red, green and blue, then the rounding term, in units of 1/65,536.
LumaWeights = tuple[int, int, int, int]
BT601: LumaWeights = (19595, 38470, 7471, 32768)


def validate_size(size: Size) -> None:
    """Raise `DataError` unless `size` is a height and a width within `MAX_RECORD_PIXELS`."""
    if len(size) != 2 or min(size) < 1 or size[0] * size[1] > MAX_RECORD_PIXELS:
        raise DataError(
            f"images cannot be resized to {format_dimensions(size)}: give a height and a width "
            f"that make between 1 and {MAX_RECORD_PIXELS:,} pixels"
        )


def resize_image(image: NDArray[Any], size: Size, fit: Fit) -> NDArray[Any]:
    """Resample an image with an antialiasing bicubic filter.

    Args:
        image: H, W, C pixels, as uint8 or float32.
        size: The output's height and width.
        fit: For another aspect ratio: "crop" the centre, "pad" with black, or "squash".

    Returns:
        H, W, C pixels. It is `image` itself if that already has `size`.
    """
    (height, width, channel_count), (target_height, target_width) = image.shape, size
    if (height, width) == size:
        return image
    if fit == "pad":
        scale = min(target_height / height, target_width / width)
        scaled_size = max(1, round(height * scale)), max(1, round(width * scale))
        top, left = (target_height - scaled_size[0]) // 2, (target_width - scaled_size[1]) // 2
        padded = np.zeros((target_height, target_width, channel_count), image.dtype)
        padded[top : top + scaled_size[0], left : left + scaled_size[1]] = resize_image(
            image, scaled_size, "squash"
        )
        return padded
    crop_top = crop_left = 0.0
    if fit == "crop":
        crop_top = max(0, height - width * target_height / target_width) / 2
        crop_left = max(0, width - height * target_width / target_height) / 2

    from PIL import Image

    def resample_plane(plane: NDArray[Any]) -> NDArray[Any]:
        box = (crop_left, crop_top, width - crop_left, height - crop_top)
        resized = Image.fromarray(plane).resize(
            (target_width, target_height), Image.Resampling.BICUBIC, box
        )
        return np.asarray(resized)

    if channel_count == 3 and image.dtype == np.uint8:
        return resample_plane(image)
    return np.stack(
        [resample_plane(image[..., channel]) for channel in range(channel_count)], axis=-1
    )


def to_gray(image: NDArray[Any], luma: LumaWeights = BT601) -> NDArray[Any]:
    """Convert H, W, 3 RGB pixels to H, W, 1. Gray pixels are returned unchanged."""
    if image.shape[2] == 1:
        return image
    weighted = image @ np.array(luma[:3], np.float64)[:, None]
    gray = (weighted + luma[3]) // 2**16 if image.dtype == np.uint8 else weighted / 2**16
    converted: NDArray[Any] = gray.astype(image.dtype)
    return converted


def to_rgb(image: NDArray[Any]) -> NDArray[Any]:
    """Repeat H, W, 1 pixels to H, W, 3. Other pixels are returned unchanged."""
    return image.repeat(3, axis=2) if image.shape[2] == 1 else image
