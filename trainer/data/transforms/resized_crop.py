"""A crop of random area and aspect ratio, resized with an antialiased bilinear filter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from keras import ops

from trainer.data.transforms.base import DatasetStatistics, Tensor, Transform, TransformFunction
from trainer.data.transforms.boxes import BOX_DRAWS, Box, normalize_box_ranges, sample_box
from trainer.data.transforms.registry import register_transform
from trainer.utils.validation import require_number

_SIZE_LIMIT = 8192


@register_transform
@dataclass(frozen=True)
class RandomResizedCrop(Transform):
    """Crop a random box from each training image and resize it, as torchvision does.

    In evaluation the largest central square is resized to `size`.

    Attributes:
        size: The side of the square output. By default the output has the input's size.
        scale: The range of the box's area, as a fraction of the image's.
        ratio: The range of the box's width divided by its height.
    """

    size: int | None = None
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    draws = BOX_DRAWS

    def __post_init__(self) -> None:
        if self.size is not None:
            require_number("RandomResizedCrop's size", self.size, 1, _SIZE_LIMIT, integer=True)
        normalize_box_ranges(self)

    @property
    def is_identity_in_evaluation(self) -> bool:
        return self.size is None

    def bind(self, data: DatasetStatistics, earlier: Sequence[Transform]) -> TransformFunction:
        return self.apply

    def apply(self, images: Tensor, random_values: Tensor | None) -> Tensor:
        """Crop `images` (N, H, W, C) by `random_values` (N, `draws`), or None in evaluation."""
        height, width = images.shape[1:3]
        output_size = self.get_output_size(height, width)
        if random_values is None:
            if output_size == (height, width):
                return images
            side = min(height, width)
            top, left, length = (
                np.array([value], np.float32)
                for value in ((height - side) // 2, (width - side) // 2, side)
            )
            return resize_boxes(images, (top, left, length, length), output_size)
        return resize_boxes(images, self.sample_box(height, width, random_values), output_size)

    def get_output_size(self, height: int, width: int) -> tuple[int, int]:
        """Return the output's height and width for images of `height` and `width`."""
        return (self.size, self.size) if self.size else (height, width)

    def sample_box(self, height: int, width: int, random_values: Tensor) -> Box:
        """Return the boxes that `random_values` (N, `draws`) select in images of that size."""
        fallback_size = (
            max(1, min(height, round(width / self.ratio[0]))),
            max(1, min(width, round(height * self.ratio[1]))),
        )
        return sample_box(
            (height, width),
            self.scale,
            self.ratio,
            random_values,
            max_size=(height, width),
            fallback_size=fallback_size,
        )


def resize_boxes(images: Tensor, box: Box, output_size: tuple[int, int]) -> Tensor:
    """Crop `box` from each of `images` (N, H, W, C), and resize it as Pillow's `BILINEAR` does.

    A `box` of arrays with one element applies to all images. Only gathers and arithmetic are used:
    `keras.ops.image.resize` has one box for a batch, and TensorFlow's antialiasing kernel is in
    neither XLA nor LiteRT.
    """
    top, left, box_height, box_width = box
    images = ops.transpose(_resize_rows(images, top, box_height, output_size[0]), (0, 2, 1, 3))
    return ops.transpose(_resize_rows(images, left, box_width, output_size[1]), (0, 2, 1, 3))


def compute_filter_taps(
    start: Tensor, length: Tensor, input_size: int, output_size: int
) -> tuple[Tensor, Tensor]:
    """Return the triangle filter that resamples one axis from `start` to `start + length`.

    Args:
        start: N first indices, as float32.
        length: N lengths, each at most `input_size`.
        input_size: The length of the input's axis.
        output_size: The length of the output's axis.

    Returns:
        The int32 input indices and their float32 weights, both of shape (tap, N, `output_size`).
    """
    tap_count = math.ceil(2 * max(1, input_size / output_size))
    start, length = (ops.reshape(values, (-1, 1)) for values in (start, length))
    stride = length / output_size
    radius = ops.maximum(stride, 1.0)
    centers = stride * (np.arange(output_size, dtype="float32") + 0.5) - 0.5
    taps = ops.floor(centers - radius) + np.arange(1, tap_count + 1, dtype="float32")[:, None, None]
    box_rows = ops.minimum(ops.maximum(taps, 0.0), length - 1)
    weights = ops.where(ops.equal(taps, box_rows), ops.relu(radius - ops.abs(taps - centers)), 0.0)
    weights = weights / ops.sum(weights, 0)
    return ops.cast(start + box_rows, "int32"), weights


def _resize_rows(images: Tensor, start: Tensor, length: Tensor, output_height: int) -> Tensor:
    """Resample the rows from `start` to `start + length` of each image."""
    _, height, width, channel_count = images.shape
    indices, weights = compute_filter_taps(start, length, height, output_height)
    (tap_count, box_count, _), weights = indices.shape, weights[..., None]
    if box_count == 1:  # as in evaluation, where the batch size may be unknown
        rows, axis = ops.reshape(images, (-1, height, width * channel_count)), 1
        indices = indices[:, 0]
    else:
        rows, axis = ops.reshape(images, (-1, width * channel_count)), 0
        indices += np.arange(box_count, dtype="int32")[:, None] * height
    first, *others = (ops.take(rows, indices[tap], axis) * weights[tap] for tap in range(tap_count))
    return ops.reshape(sum(others, first), (-1, output_height, width, channel_count))
