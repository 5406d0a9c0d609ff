"""Opens image files with Pillow, within limits on their size."""

import io
import warnings
from functools import cache
from typing import TYPE_CHECKING, Any

from datatools.errors import ContentError
from datatools.images import samples

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

# Above the largest camera sensors, and below Pillow's own limit.
MAX_IMAGE_PIXELS = 160_000_000
_TOO_LARGE_REASON = f"is over the limit of {MAX_IMAGE_PIXELS:,} pixels for one image"
warnings.filterwarnings("ignore", r"Image size \(\d+ pixels\) exceeds limit", module=r"PIL\.")
# For a PNG's colour profile or text, once decompressed. Pillow's own limit is 1 MiB.
MAX_METADATA_BYTES = 64 << 20


def translate_decoder_error(error: Exception) -> ContentError:
    """Wrap a decoder's exception, which may be of any type for a damaged file."""
    return (
        error
        if isinstance(error, ContentError)
        else ContentError("the image", f"is truncated or damaged ({error})")
    )


@cache
def _import_pillow() -> Any:
    from PIL import Image, PngImagePlugin

    PngImagePlugin.MAX_TEXT_CHUNK = MAX_METADATA_BYTES
    return Image


def open_image(content: bytes) -> ImageFile:
    """Open an image file without loading its pixels.

    Raises:
        ContentError: The format is unknown or EPS, or the header is damaged or over the limit.
    """
    pillow = _import_pillow()
    if content.startswith((b"II", b"MM")):
        samples.register_tiff_depths()
    try:
        image: ImageFile = pillow.open(io.BytesIO(content))
    except pillow.DecompressionBombError:
        raise ContentError("the image", _TOO_LARGE_REASON) from None
    except pillow.UnidentifiedImageError:
        image = _open_heif(content)
    except Exception as error:
        raise translate_decoder_error(error) from None
    if image.format == "EPS":
        raise ContentError(
            "the image", "is a PostScript program, which would have to be run; save it as PNG"
        )
    check_pixel_count(image.height, image.width)
    return image


def _open_heif(content: bytes) -> ImageFile:
    if content[4:8] == b"ftyp":
        import pi_heif

        if pi_heif.is_supported(content):
            try:
                image: ImageFile = pi_heif.HeifImageFile(io.BytesIO(content))
            except Exception as error:
                raise translate_decoder_error(error) from None
            return image
    raise ContentError("the file", "is not an image that Pillow reads" if content else "is empty")


def check_pixel_count(height: int, width: int) -> None:
    if height * width > MAX_IMAGE_PIXELS:
        raise ContentError("the image", f"{_TOO_LARGE_REASON}: it is {height}x{width}")
