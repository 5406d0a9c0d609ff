"""Reads the samples of image files that have more than 8 bits for each."""

import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datatools.errors import ContentError

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

MAX_SAMPLE = 2**16 - 1
_PNG_DEPTH_OFFSET, _PNG_SIGNATURE_BYTES = 24, 8
_BITS_PER_SAMPLE, _PHOTOMETRIC, _PLANAR_CONFIGURATION = 258, 262, 284
_PACKED_DEPTHS = (10, 12, 14)
# Pillow keeps one byte of each 16-bit colour sample: in the opposite byte order, the low one.
_OPPOSITE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class Samples(NamedTuple):
    values: NDArray[Any]  # H, W, C, as the file stores them
    declared_max: int | None = None  # the value of full intensity, if the file declares one
    alpha: NDArray[np.uint8] | None = None  # H, W
    has_low_bytes: bool = True  # False where Pillow decodes only the high byte of each sample


def register_tiff_depths() -> None:
    """Let Pillow open every packed gray TIFF. It knows only the little-endian one of 12 bits."""
    from PIL.TiffImagePlugin import II, MM, OPEN_INFO

    for order in (II, MM):
        for photometric in (0, 1):
            for depth in _PACKED_DEPTHS:
                key = (order, photometric, (1,), 1, (depth,), ())
                OPEN_INFO.setdefault(key, ("I;16", f"I;{depth}"))


def is_white_zero(image: Any) -> bool:
    """Whether `image` is a WhiteIsZero TIFF. Pillow inverts those only up to 8 bits."""
    return bool(image.format == "TIFF" and image.tag_v2.get(_PHOTOMETRIC) == 0)


def is_16_bit_png(image: ImageFile, content: bytes) -> bool:
    return image.format == "PNG" and content[_PNG_DEPTH_OFFSET] == 16


def read_samples(
    image: ImageFile, content: bytes, open_image: Callable[[bytes], ImageFile]
) -> Samples | None:
    """Read integer samples of 9 to 16 bits.

    Args:
        image: The opened file, not yet loaded.
        content: The file's bytes.
        open_image: Opens `content` again, for a second decoding pass.

    Returns:
        None for 8-bit and float files.

    Raises:
        ContentError: If a sample is outside 0 to 65,535.
    """
    if image.format == "PPM":
        return _read_netpbm_samples(image, content)
    if is_16_bit_png(image, content):
        return _read_png_samples(image, content, open_image)
    if image.format == "TIFF":
        depth = _get_tiff_tag(image, _BITS_PER_SAMPLE, (1,))[0]
        if depth in _PACKED_DEPTHS:
            return Samples(_read_packed_tiff(image, content, depth), 2**depth - 1)
        if depth == 16 and not image.mode.startswith(("I", "F")):
            return _read_color_samples(image, open_image(content))
    if not image.mode.startswith("I"):
        return None
    values = np.atleast_3d(np.asarray(image))
    if values.min() < 0 or values.max() > MAX_SAMPLE:
        raise build_range_error(values)
    return Samples(values)


def build_range_error(values: NDArray[Any]) -> ContentError:
    return ContentError(
        "the image",
        f"has 32-bit values from {values.min():g} to {values.max():g}, and does not say which "
        "value is white; save it with 8 or 16 unsigned bits",
    )


def _get_tiff_tag(image: Any, tag: int, default: Any) -> Any:
    return image.tag_v2.get(tag, default)


def _read_netpbm_samples(image: ImageFile, content: bytes) -> Samples | None:
    if image.mode not in ("I", "RGB"):
        return None
    tile: Any = image.tile[0]
    if isinstance(tile.args, str):  # Pillow omits a maxval that fills the sample
        maxval = MAX_SAMPLE if image.mode == "I" else 255
    else:
        maxval = tile.args[-1]
    if maxval <= 255:
        return None
    shape = image.height, image.width, len(image.getbands())
    count = shape[0] * shape[1] * shape[2]
    if tile.codec_name == "ppm_plain":
        tokens = re.sub(rb"#.*", b"", content[tile.offset :]).split()
        values = np.array(list(map(int, tokens[:count])), np.uint16)
    else:
        values = np.frombuffer(content, ">u2", count, tile.offset)
    # 65,535 is what writers give any 16-bit array, so it declares nothing.
    return Samples(values.reshape(shape), maxval if maxval < MAX_SAMPLE else None)


def _read_png_samples(
    image: ImageFile, content: bytes, open_image: Callable[[bytes], ImageFile]
) -> Samples:
    if image.mode.startswith("I"):
        values, alpha = np.atleast_3d(np.asarray(image)), None
    elif image.tile[0].args == "LA;16B":
        image.tile = [image.tile[0]._replace(args="RGBA")]  # the four bytes, unchanged
        pairs = np.asarray(image)
        values, alpha = pairs.view(">u2")[..., :1], pairs[..., 2]
    else:
        values, _, alpha, _ = _read_color_samples(image, open_image(content))
    if (transparent := image.info.get("transparency")) is not None:
        alpha = np.where((values == transparent).all(axis=2), 0, 255).astype(np.uint8)
    depth = max(find_png_chunk(content, b"sBIT")[: values.shape[2]], default=0)
    if not 0 < depth < 16:
        return Samples(values, None, alpha)
    # The PNG specification scales significant bits up to the full range, which leaves at most a
    # rounding error below them in a dark image. Some cameras write them unscaled.
    is_unscaled = values.max() < 2**depth and (values % 2 ** (16 - depth)).max() > 1
    return Samples(values, 2**depth - 1 if is_unscaled else MAX_SAMPLE, alpha)


def find_png_chunk(content: bytes, chunk_type: bytes) -> bytes:
    """Return the data of a chunk before IDAT, or b"". Pillow drops sBIT and cICP."""
    offset = _PNG_SIGNATURE_BYTES
    while (current_type := content[offset + 4 : offset + 8]) not in (b"IDAT", b""):
        length = int.from_bytes(content[offset : offset + 4])
        if current_type == chunk_type:
            return content[offset + 8 : offset + 8 + length]
        offset += length + 12
    return b""


def _read_color_samples(image: ImageFile, second_pass: ImageFile) -> Samples:
    def swap_byte_order(arguments: Any) -> Any:
        if isinstance(arguments, str):
            return arguments[:-1] + _OPPOSITE_ORDER[arguments[-1]]
        return (swap_byte_order(arguments[0]), *arguments[1:])

    tile: Any = image.tile[0]
    # Pillow converts these after it has dropped the low bytes, or ignores the byte order.
    has_only_high_bytes = image.format == "TIFF" and (
        image.mode == "CMYK"
        or tile.args[0].startswith("RGBa")
        or (tile.codec_name == "libtiff" and _get_tiff_tag(image, _PLANAR_CONFIGURATION, 1) == 2)
    )
    high_bytes = np.asarray(image)
    alpha = high_bytes[..., 3] if image.mode == "RGBA" else None
    channels = slice(4 if image.mode == "CMYK" else 3)
    values = high_bytes[..., channels].astype(np.uint16) << 8
    if not has_only_high_bytes:
        second_pass.tile = [
            tile_spec._replace(args=swap_byte_order(tile_spec.args))
            for tile_spec in second_pass.tile
        ]
        values |= np.asarray(second_pass)[..., channels]
    return Samples(values, None, alpha, not has_only_high_bytes)


def _read_packed_tiff(image: ImageFile, content: bytes, depth: int) -> NDArray[Any]:
    tiles: list[Any] = image.tile
    if tiles[0].codec_name != "raw":
        if depth != 12:
            raise ContentError(
                "the image", f"is a compressed TIFF of {depth} bits; save it with 16 bits"
            )
        return np.atleast_3d(np.asarray(image))
    width, height = tiles[-1].extents[2:]
    values = np.zeros((height, width, 1), np.uint16)
    weights = (1 << np.arange(depth)[::-1]).astype(np.uint16)
    for tile in tiles:
        left, top, right, bottom = tile.extents
        row_count, bit_count = bottom - top, (right - left) * depth
        stride = tile.args[1] or -(-bit_count // 8)
        rows = np.frombuffer(content, np.uint8, row_count * stride, tile.offset)
        bits = np.unpackbits(rows.reshape(row_count, stride), axis=1, count=bit_count)
        values[top:bottom, left:right, 0] = bits.reshape(row_count, -1, depth) @ weights
    return values
