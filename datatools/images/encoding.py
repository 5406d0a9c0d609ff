"""Encodes pixels as an image file."""

import io
from typing import Literal

import numpy as np
from numpy.typing import NDArray

# The two formats that every build of Caffe decodes.
ImageFormat = Literal["JPEG", "PNG"]
_SAVE_OPTIONS = {"JPEG": {"quality": 95, "subsampling": 0}, "PNG": {"compress_level": 1}}


def encode_image(image: NDArray[np.uint8], image_format: ImageFormat) -> bytes:
    """Return the file bytes for H, W, C pixels that are gray or RGB."""
    from PIL import Image

    buffer = io.BytesIO()
    pillow_image = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    pillow_image.save(buffer, image_format, **_SAVE_OPTIONS[image_format])
    return buffer.getvalue()
