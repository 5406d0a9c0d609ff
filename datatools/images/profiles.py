"""Converts pixels from an embedded ICC profile to sRGB."""

import io
import itertools
import struct
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from datatools.images import samples

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageCms import ImageCmsTransform

_MODES = {1: "L", 3: "RGB", 4: "CMYK"}  # by channel count
_PROBE_LEVELS = (0, 4, 16, 48, 96, 128, 176, 224, 255)
# By ITU-T H.273 code: the XYZ of the red, green and blue primaries, adapted to D50.
_PRIMARIES = {
    9: ((0.67348, 0.27904, -0.00193), (0.16567, 0.67534, 0.02998), (0.12505, 0.04561, 0.79684)),
    12: ((0.51512, 0.24120, -0.00105), (0.29198, 0.69225, 0.04189), (0.15710, 0.06657, 0.78407)),
}


@lru_cache
def build_profile(primaries_code: int) -> bytes | None:
    """An ICC profile with sRGB's tone curve, for the code of BT.2020 or of Display P3."""
    if primaries_code not in _PRIMARIES:
        return None
    from PIL import ImageCms

    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), _PRIMARIES[primaries_code], strict=True):
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 2**16) for value in xyz))
    return bytes(profile)


@lru_cache(maxsize=16)
def build_transform(profile: bytes, channel_count: int) -> ImageCmsTransform | None:
    """Build the transform from `profile` to sRGB, for gray, RGB or CMYK pixels.

    Returns:
        None if `profile` is sRGB to within rounding. Also None if it is invalid or describes
        another colour space, since viewers show such a file as sRGB.
    """
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), _MODES[channel_count], "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    if channel_count == 4:
        return transform
    probe = np.array([list(itertools.product(_PROBE_LEVELS, repeat=channel_count))], np.uint8)
    error = np.abs(apply_transform(probe, transform).astype(int) - probe).max()
    return transform if error > 1 else None


def accepts_pixels(transform: ImageCmsTransform, pixels: NDArray[np.uint8]) -> bool:
    """Whether H, W, C pixels have the channels that `transform` was built for."""
    return transform.input_mode == _MODES[pixels.shape[2]]


def apply_transform(pixels: NDArray[np.uint8], transform: ImageCmsTransform) -> NDArray[np.uint8]:
    """Convert H, W, C pixels to sRGB. Gray keeps one channel, and CMYK becomes three."""
    from PIL import Image

    height, width, channel_count = pixels.shape
    image = Image.frombytes(_MODES[channel_count], (width, height), pixels.tobytes())
    converted = np.asarray(transform.apply(image))
    return converted[..., 1:2] if channel_count == 1 else converted


def find_transform(image: Image, content: bytes, channel_count: int) -> ImageCmsTransform | None:
    """Return the transform from an opened file's colour profile to sRGB, if it needs one."""
    profile = image.info.get("icc_profile")
    if not profile and "nclx_profile" in image.info:
        profile = build_profile(image.info["nclx_profile"]["color_primaries"])
    elif (
        not profile and image.format == "PNG" and (cicp := samples.find_png_chunk(content, b"cICP"))
    ):
        profile = build_profile(cicp[0])
    # Pillow's own conversion from Lab gives sRGB.
    if not profile or not isinstance(profile, bytes) or image.mode == "LAB":
        return None
    return build_transform(profile, channel_count)
