"""Determines the axes, channel order and value range of arrays, and reads them as images.

Whatever is not certain is either logged, if it follows a convention, or is an error.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from datatools.core.manifest import Channels
from datatools.core.records import compute_batch_size
from datatools.errors import DataError, OptionRequiredError
from datatools.images.opening import MAX_IMAGE_PIXELS
from datatools.sources.base import ReaderContext
from datatools.utils.formatting import format_dimensions
from datatools.utils.log import get_logger

logger = get_logger(__name__)

# The program that wrote the arrays, if their names show it.
Producer = Literal["datatools", "caffe"] | None
PixelRange = tuple[float, float] | Literal["keep"]

_MAX_INFERRED_CHANNELS = 4


@dataclass(frozen=True)
class StoredArray:
    """An array that is read in chunks along its first axis."""

    location: str  # identifies it in messages
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    iterate_chunks: Callable[[], Iterable[NDArray[Any]]]

    def read_all(self) -> NDArray[Any]:
        return np.concatenate(list(self.iterate_chunks()) or [np.empty(self.shape, self.dtype)])


def compute_chunk_size(shape: Sequence[int], dtype: np.dtype[Any]) -> int:
    """Return the number of rows to read at a time."""
    return compute_batch_size(max(1, math.prod(shape[1:]) * dtype.itemsize))


def wrap_array(location: str, array: Any) -> StoredArray:
    """Wrap anything that has a NumPy `dtype` and can be sliced."""

    def iterate_chunks() -> Iterator[NDArray[Any]]:
        size = compute_chunk_size(array.shape, array.dtype)
        return (array[start : start + size] for start in range(0, len(array), size))

    return StoredArray(location, tuple(array.shape), array.dtype, iterate_chunks)


@dataclass(frozen=True)
class PixelFormat:
    """How the rows of an array become H, W, C images in RGB order."""

    shape: tuple[int, int, int]  # H, W, C
    is_planar: bool
    is_bgr: bool
    pixel_range: PixelRange

    @property
    def properties(self) -> dict[str, Any]:
        """The fields of `SplitIndex` for these images. Color is stored as BGR, as for files."""
        stored_orders: dict[int, Channels] = {1: "gray", 3: "bgr"}
        return {
            "channels": stored_orders.get(self.shape[2]),
            "channel_count": self.shape[2],
            "item_bytes": math.prod(self.shape),
        }

    def convert_rows(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return N, H, W, C images as uint8, or as float32 for the range `keep`."""
        height, width, channel_count = self.shape
        if self.pixel_range == "keep":
            rows = rows.astype(np.float32, copy=False)
        elif self.pixel_range != (0, 255) or rows.dtype != np.uint8:
            low, high = self.pixel_range
            scaled = (rows.astype(np.result_type(rows, np.float32)) - low) * (255 / (high - low))
            rows = np.rint(scaled, out=scaled).astype(np.uint8)
        if self.is_planar:
            images = rows.reshape(-1, channel_count, height, width).transpose(0, 2, 3, 1)
        else:
            images = rows.reshape(-1, *self.shape)
        return images[..., ::-1] if self.is_bgr else images

    def iterate_images(self, array: StoredArray) -> Iterator[NDArray[Any]]:
        return itertools.chain.from_iterable(map(self.convert_rows, array.iterate_chunks()))


def detect_pixel_format(
    arrays: Sequence[StoredArray], context: ReaderContext, producer: Producer = None
) -> PixelFormat:
    """Determine one format for the image arrays of all splits.

    Args:
        arrays: The arrays. Unless they are uint8, they are read once for their range.
        context: The options `axes`, `image_shape`, `channels` and `pixel_range`.
        producer: Selects the conventions that apply where no option is set.

    Raises:
        DataError: The arrays are not images, or are ambiguous without an option.
    """
    first = arrays[0]
    for array in arrays:
        if array.dtype.kind not in "buif" or len(array.shape) not in (2, 3, 4) or 0 in array.shape:
            raise DataError(
                f"{array.location} has the shape {array.shape} and the dtype {array.dtype}. Images "
                "must be numbers of the shape (N, H, W), (N, H, W, C) or (N, C, H, W)."
            )
        if array.shape[1:] != first.shape[1:]:
            raise DataError(
                f"{array.location} has the shape {array.shape}, but {first.location} has "
                f"{first.shape}. Convert one with --resize, and add the other with --append."
            )
    if math.prod(first.shape[1:]) > MAX_IMAGE_PIXELS:
        raise DataError(
            f"{first.location} is over the limit of {MAX_IMAGE_PIXELS:,} values an image"
        )
    shape, is_planar = _detect_axes(first, context, producer)
    is_bgr = _detect_channel_order(first, shape[2], context, producer) == "bgr"
    return PixelFormat(shape, is_planar, is_bgr, _detect_range(arrays, context, producer))


def _detect_axes(
    array: StoredArray, context: ReaderContext, producer: Producer
) -> tuple[tuple[int, int, int], bool]:
    """Return H, W, C, and whether the channels come first."""
    sizes, subject = array.shape[1:], f"{array.location} has the shape {array.shape}"
    axes = context.axes or {"datatools": "nhwc", "caffe": "nchw", None: None}[producer]
    if len(sizes) == 1:
        return _detect_flat_shape(array, context.image_shape, axes)
    if context.image_shape:
        raise DataError(f"--image-shape applies only to flat rows of pixels, and {subject}")
    if len(sizes) == 2:
        if not axes and sizes[1] <= _MAX_INFERRED_CHANNELS:
            raise OptionRequiredError(
                f"{subject}, which may be one image with no batch axis. Add that axis, or pass "
                "--axes nhwc to read gray images of this size."
            )
        return (sizes[0], sizes[1], 1), False
    if not axes:
        is_first, is_last = (size <= _MAX_INFERRED_CHANNELS for size in (sizes[0], sizes[2]))
        if is_first == is_last:
            raise OptionRequiredError(
                f"{subject}, so its channel axis is unclear. Pass --axes nhwc or --axes nchw."
            )
        axes = "nchw" if is_first else "nhwc"
        if is_first:
            logger.info(f"{subject}, which is read as N, C, H, W")
    if axes == "nchw":
        return (sizes[1], sizes[2], sizes[0]), True
    return (sizes[0], sizes[1], sizes[2]), False


def _detect_flat_shape(
    array: StoredArray, image_shape: Sequence[int] | None, axes: str | None
) -> tuple[tuple[int, int, int], bool]:
    value_count = array.shape[1]
    subject = f"{array.location} has {value_count:,} values for each image"
    if not image_shape:
        if (side := math.isqrt(value_count)) ** 2 != value_count:
            raise OptionRequiredError(f"{subject}. Pass --image-shape HxW or HxWxC.")
        logger.info(f"{subject}, which are read as {side}x{side} gray; --image-shape changes that")
        return (side, side, 1), False
    height, width, channel_count, *_ = *image_shape, 1
    if height * width * channel_count != value_count:
        raise DataError(f"{subject}, which is not --image-shape {format_dimensions(image_shape)}")
    if channel_count > 1 and not axes:
        raise OptionRequiredError(
            f"{subject}, in an unknown order. Pass --axes nhwc if each pixel's channels are "
            "adjacent, or --axes nchw if whole channels follow each other, as in CIFAR."
        )
    return (height, width, channel_count), axes == "nchw"


def _detect_channel_order(
    array: StoredArray, channel_count: int, context: ReaderContext, producer: Producer
) -> Channels:
    if channel_count != 3:
        if context.channels:
            raise DataError(
                f"--channels {context.channels} does not apply to {array.location}: its images "
                f"have {channel_count} channels"
            )
        if channel_count != 1:
            logger.info(f"{array.location} has {channel_count} channels, all stored as they are")
        return None
    if not context.channels and producer == "caffe":
        raise OptionRequiredError(
            f"{array.location} does not say whether its colors are RGB or BGR, and Caffe's files "
            "have either. Pass --channels rgb or --channels bgr."
        )
    if not context.channels and producer != "datatools":
        logger.info(f"{array.location}: read in RGB order; for OpenCV's, pass --channels bgr")
    return context.channels or "rgb"


def _detect_range(
    arrays: Sequence[StoredArray], context: ReaderContext, producer: Producer
) -> PixelRange:
    pixel_range = context.pixel_range
    if pixel_range is None and all(array.dtype == np.uint8 for array in arrays):
        return 0, 255
    if pixel_range is None and producer == "datatools":
        pixel_range = "keep"
    statistics = [(array, *_measure_values(array)) for array in arrays]
    if pixel_range is None:
        ranges = {_infer_range(*values) for values in statistics}
        if len(ranges) > 1:
            maximums = " and ".join(f"{high:g} in {a.location}" for a, _, high, _ in statistics)
            raise OptionRequiredError(
                f"the largest values are {maximums}. Scale the arrays alike, or pass --pixel-range."
            )
        if (pixel_range := ranges.pop()) == (0, 1):
            logger.info(f"{arrays[0].location} has values from 0 to 1, so 1 becomes 255")
        return pixel_range
    if pixel_range == "keep":
        return "keep"
    black, white = pixel_range
    tolerance = abs(white - black) / 255 / 4
    for array, low, high, _ in statistics:
        if low < min(black, white) - tolerance or high > max(black, white) + tolerance:
            raise DataError(
                f"{array.location} has values from {low:g} to {high:g}, outside --pixel-range "
                f"{black:g}:{white:g}"
            )
    return black, white


def _infer_range(array: StoredArray, low: float, high: float, is_whole: bool) -> tuple[int, int]:
    if low >= 0 and high <= 1:
        return 0, 1
    if low >= 0 and high <= 255 and is_whole:
        return 0, 255
    raise OptionRequiredError(
        f"{array.location} has values from {low:g} to {high:g}, so black and white are unknown. "
        "Pass them as --pixel-range LOW:HIGH, or store the floats with --pixel-range keep."
    )


def _measure_values(array: StoredArray) -> tuple[float, float, bool]:
    """Return the smallest and the largest value, and whether all values are whole numbers."""
    low, high, is_whole, row_count = math.inf, -math.inf, True, 0
    for chunk in array.iterate_chunks():
        chunk_low, chunk_high = float(chunk.min()), float(chunk.max())
        if not math.isfinite(chunk_high - chunk_low):
            row = row_count + int(np.argwhere(~np.isfinite(chunk))[0, 0])
            raise DataError(f"{array.location}[{row}] has a value that is not a finite number")
        low, high, row_count = min(low, chunk_low), max(high, chunk_high), row_count + len(chunk)
        is_whole = is_whole and (chunk.dtype.kind != "f" or bool((np.rint(chunk) == chunk).all()))
    return low, high, is_whole
