"""Converts an opened image's modes to 8-bit gray or RGB arrays."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datatools.images import samples

if TYPE_CHECKING:
    from PIL.Image import Image


class DecodedImage(NamedTuple):
    pixels: NDArray[np.uint8]  # H, W, C, with one channel or three
    format: str  # as Pillow names it
    is_verbatim: bool  # whether a plain decode of the file gives these pixels


def read_8_bit_pixels(image: Image) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None]:
    """Return H, W, C pixels as gray, RGB or CMYK, and the H, W alpha if there is any."""
    image.load()
    if image.mode.startswith(("I", "F")):
        return _read_high_bytes(image)
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
    pixels = np.asarray(image if image.mode in (mode, "CMYK") else image.convert(mode))
    return np.atleast_3d(pixels), alpha


def _read_high_bytes(image: Image) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None]:
    """Reduce 16-bit or float gray to 8 bits. Pillow's own conversion would clip it to white."""
    values: NDArray[Any] = np.asarray(image)
    low, high = values.min(), values.max()
    if image.mode == "F" and 0 <= low <= high <= 1:
        return np.asarray(np.rint(values * 255), np.uint8)[..., None], None
    # Pillow widens a 16-bit PGM to 32 bits. In other files, small values could be 8-bit ones.
    is_16_bit = image.mode == "I" and low >= 0 and high < 2**16
    if not (image.mode.startswith("I;16") or (is_16_bit and (image.format == "PPM" or high > 255))):
        raise samples.build_range_error(values)
    alpha = None
    if "transparency" in image.info:
        alpha = np.where(values == image.info["transparency"], 0, 255).astype(np.uint8)
    return (values >> 8).astype(np.uint8)[..., None], alpha


def convert_cmyk_to_rgb(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    from PIL import Image

    image = Image.frombytes("CMYK", (pixels.shape[1], pixels.shape[0]), pixels.tobytes())
    return np.asarray(image.convert("RGB"))


def composite_over_white(pixels: NDArray[np.uint8], alpha: NDArray[np.uint8]) -> NDArray[np.uint8]:
    from PIL import Image

    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    background = Image.new(image.mode, image.size, "white")
    background.paste(image, mask=Image.fromarray(alpha))
    return np.atleast_3d(np.asarray(background))
