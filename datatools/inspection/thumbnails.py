"""Converts stored records to Pillow images for display."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datatools.core.manifest import Channels
from datatools.core.records import require_channel_order, to_nhwc_rgb
from datatools.formats.lmdb_reader import Record, open_lmdb
from datatools.images.quantization import (
    UINT8_RANGE,
    ValueRange,
    compute_value_range,
    quantize_images,
)
from datatools.inspection.target import InspectionTarget


def resolve_pixel_order(
    target: InspectionTarget, stored: Record | NDArray[Any], channels: Channels
) -> Channels:
    """Return the channel order of one image, which is never guessed.

    Args:
        target: The data that the image belongs to.
        stored: A record, or pixels of shape (C, H, W).
        channels: The order that the user gave, if any.

    Raises:
        DataError: The order of a colour image is unknown, or `channels` contradicts the manifest.
    """
    channel_order = target.resolve_channel_order(channels)
    if isinstance(stored, Record):
        return "bgr" if stored.is_encoded else resolve_pixel_order(target, stored.pixels, channels)
    require_channel_order(channel_order, len(stored), target.path)
    return channel_order


def read_thumbnails(
    target: InspectionTarget,
    lmdb_path: Path,
    keys: Sequence[bytes],
    channels: Channels,
    max_side: int,
) -> dict[bytes, Image.Image]:
    """Return the thumbnail of each record in `keys`, holding one at full size at a time.

    Float records share one value range. `channels` is the order that the user gave, if any.
    """
    reader = open_lmdb(lmdb_path)
    value_range = UINT8_RANGE
    if reader.read_first_record().pixels.dtype != np.uint8:
        value_range = compute_value_range(reader.read_record(key).pixels for key in keys)
    return {
        record.key: make_thumbnail(
            record.pixels, resolve_pixel_order(target, record, channels), value_range, max_side
        )
        for record in map(reader.read_record, keys)
    }


def make_thumbnail(
    pixels: NDArray[Any], channel_order: Channels, value_range: ValueRange, max_side: int
) -> Image.Image:
    """Convert (C, H, W) `pixels` to a gray or RGB image of at most `max_side` pixels a side."""
    array = to_nhwc_rgb(quantize_images(pixels[None], value_range), channel_order)[0]
    image = Image.fromarray(array[..., 0] if array.shape[-1] == 1 else array)
    image.thumbnail((max_side, max_side))
    return image


def upscale_image(image: Image.Image, max_side: int) -> Image.Image:
    """Upscale by the largest integer factor that fits `max_side`, without interpolation."""
    factor = max(1, max_side // max(image.size))
    return image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)
