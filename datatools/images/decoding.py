"""Decodes any image file, identified by its content, to 8-bit gray or RGB pixels."""

from contextlib import suppress

import simplejpeg

from datatools.images import jpeg, profiles, samples
from datatools.images.bit_depths import DepthScaling
from datatools.images.opening import open_image, translate_decoder_error
from datatools.images.orientation import orient_pixels, read_orientation
from datatools.images.pixels import (
    DecodedImage,
    composite_over_white,
    convert_cmyk_to_rgb,
    read_8_bit_pixels,
)


def decode_image(
    content: bytes,
    *,
    target_size: tuple[int, int] | None = None,
    prefer_gray: bool = False,
    apply_orientation: bool = True,
    drop_alpha: bool = False,
    scaling: DepthScaling | None = None,
) -> DecodedImage:
    """Decode the first frame.

    Args:
        content: The file's bytes.
        target_size: A JPEG far larger than this height and width is decoded at a reduced size.
        prefer_gray: Whether a JPEG may be returned as its own luma.
        apply_orientation: Whether to apply the EXIF orientation.
        drop_alpha: Whether to discard transparency instead of compositing over white.
        scaling: With it, deep samples are scaled and colours are converted to sRGB. Without it,
            as in Caffe, samples keep their high byte and the colour profile is ignored.

    Raises:
        ContentError: The file is empty, truncated, damaged, too large or of an unknown format.
    """
    if content.startswith(jpeg.JPEG_SIGNATURE):
        decoded = jpeg.decode_jpeg(
            content, target_size, prefer_gray, apply_orientation, apply_profile=scaling is not None
        )
        if decoded:
            return decoded
    image = open_image(content)
    try:
        deep_samples = samples.read_samples(image, content, open_image) if scaling else None
        pixels, alpha = (
            (deep_samples.values, deep_samples.alpha) if deep_samples else read_8_bit_pixels(image)
        )
        # The orientation is read after loading, because Pillow turns a TIFF as it loads it.
        orientation = read_orientation(image) if apply_orientation else 1
    except Exception as error:
        raise translate_decoder_error(error) from None
    if deep_samples and scaling:
        pixels = scaling.scale_samples(deep_samples)
    if scaling and image.mode.startswith(("I", "F")) and samples.is_white_zero(image):
        pixels = 255 - pixels
    if transform := profiles.find_transform(image, content, pixels.shape[2]) if scaling else None:
        pixels = profiles.apply_transform(pixels, transform)
    elif pixels.shape[2] == 4:
        pixels = convert_cmyk_to_rgb(pixels)
    if alpha is not None and not drop_alpha:
        pixels = composite_over_white(pixels, alpha)
    is_plain = image.mode in ("L", "RGB", "P", "1") or (drop_alpha and image.mode in ("LA", "RGBA"))
    # Pillow silently reduces 16-bit colour to 8 bits, but Caffe's data layer does not.
    is_plain &= not (transform or samples.is_16_bit_png(image, content))
    is_verbatim = is_plain and orientation == 1 and (drop_alpha or alpha is None)
    return DecodedImage(orient_pixels(pixels, orientation), image.format or "", is_verbatim)


def decode_samples(content: bytes) -> samples.Samples | None:
    """Return a file's integer samples if they have more than 8 bits, or else None."""
    if content.startswith(jpeg.JPEG_SIGNATURE):
        return None
    try:
        return samples.read_samples(open_image(content), content, open_image)
    except Exception as error:
        raise translate_decoder_error(error) from None


def read_image_size(content: bytes) -> tuple[int, int]:
    """Return the height and width in a file's header, or raise `ContentError`."""
    if content.startswith(jpeg.JPEG_SIGNATURE):
        with suppress(ValueError):
            height, width, *_ = simplejpeg.decode_jpeg_header(content)
            return height, width
    return open_image(content).size[::-1]
