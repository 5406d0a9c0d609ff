"""The fast path for gray and YCbCr JPEG files, which avoids Pillow."""

import math
import re
from typing import TYPE_CHECKING

import simplejpeg

from datatools.images import profiles
from datatools.images.opening import check_pixel_count, open_image, translate_decoder_error
from datatools.images.orientation import orient_pixels, read_orientation
from datatools.images.pixels import DecodedImage

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# A JPEG is decoded at no less than this multiple of the target, so that resizing still smooths it.
_MIN_OVERSAMPLING = 1.5
# libjpeg-turbo has no error codes. Pillow would fill the missing rows with gray, silently.
_DATA_LOSS_WARNING = re.compile("premature end|bad huffman code|instead of RST", re.IGNORECASE)
JPEG_SIGNATURE = b"\xff\xd8\xff"
_ICC_MARKER = b"ICC_PROFILE\0"
# A marker, after any stray or fill bytes, and the length of its segment.
_JPEG_SEGMENT = re.compile(rb"\xff([^\xff\0])(..)", re.DOTALL)


def decode_jpeg(
    content: bytes,
    target_size: tuple[int, int] | None,
    prefer_gray: bool,
    apply_orientation: bool,
    *,
    apply_profile: bool,
) -> DecodedImage | None:
    """Decode a gray or YCbCr JPEG. The arguments are those of `decoding.decode_image`.

    Returns:
        None if the file needs Pillow, as CMYK files and those with stray bytes do.

    Raises:
        ContentError: The file is truncated, damaged or too large.
    """
    has_orientation = apply_orientation and b"Exif\0\0" in content
    orientation = read_orientation(open_image(content)) if has_orientation else 1
    transform = _find_jpeg_transform(content) if apply_profile and _ICC_MARKER in content else None
    try:
        decoded = _decode_common_jpeg(
            content, target_size, prefer_gray and not transform, orientation
        )
        if decoded and transform and profiles.accepts_pixels(transform, decoded.pixels):
            pixels = profiles.apply_transform(decoded.pixels, transform)
            return DecodedImage(pixels, decoded.format, is_verbatim=False)
    except ValueError as error:
        if _DATA_LOSS_WARNING.search(str(error)):
            raise translate_decoder_error(error) from None
        return None
    return decoded


def _find_jpeg_transform(content: bytes) -> ImageCmsTransform | None:
    """Read the profile from the APP2 segments, since Pillow takes longer than a small decode."""
    chunks, offset = [], 2
    while (segment := _JPEG_SEGMENT.search(content, offset)) and segment[1] != b"\xda":
        offset = segment.start(2) + int.from_bytes(segment[2])
        if segment[1] == b"\xe2" and content.startswith(_ICC_MARKER, segment.end()):
            chunks.append(content[segment.end() + len(_ICC_MARKER) : offset])
    # Each chunk starts with its sequence number and the number of chunks.
    profile = b"".join(chunk[2:] for chunk in sorted(chunks))
    return profiles.build_transform(profile, 1 if profile[16:20] == b"GRAY" else 3)


def _decode_common_jpeg(
    content: bytes, target_size: tuple[int, int] | None, prefer_gray: bool, orientation: int
) -> DecodedImage | None:
    """Decode with simplejpeg, which has less overhead than Pillow for each file."""
    height, width, color_space, _ = simplejpeg.decode_jpeg_header(content)
    check_pixel_count(height, width)
    if color_space not in ("Gray", "YCbCr"):
        return None
    factor = 1
    if target_size:
        target_height, target_width = target_size[::-1] if orientation > 4 else target_size
        max_factor = min(height / target_height, width / target_width) / _MIN_OVERSAMPLING
        factor = next((candidate for candidate in (8, 4, 2) if candidate <= max_factor), 1)
    pixels = simplejpeg.decode_jpeg(
        content,
        "GRAY" if prefer_gray or color_space == "Gray" else "RGB",
        min_height=math.ceil(height / factor) if factor > 1 else 0,
        min_width=math.ceil(width / factor) if factor > 1 else 0,
    )
    if factor > 1:  # a last row or column that is mostly the encoder's padding would shift the rest
        pixels = pixels[: round(height / factor), : round(width / factor)]
    verbatim = orientation == factor == 1 and (not prefer_gray or color_space == "Gray")
    return DecodedImage(orient_pixels(pixels, orientation), "JPEG", verbatim)
