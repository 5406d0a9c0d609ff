"""RandAugment, with its own operations for each image of a batch.

A compiled step cannot branch for each image, and computing all 14 operations would be slow. So
they are grouped into three passes with per-image parameters: an affine map of the coordinates, a
lookup table of the pixel values, and a blend with the gray or the smoothed image. In two of the
passes an image's parameters are those of the identity.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from keras import ops
from numpy.typing import NDArray

from trainer.data.transforms.base import (
    Augmentation,
    DatasetStatistics,
    Tensor,
    Transform,
    TransformFunction,
    require_fraction,
    require_stored_pixel_scale,
)
from trainer.data.transforms.color import convert_to_gray
from trainer.data.transforms.registry import register_transform
from trainer.utils.validation import require_number

_NUM_OPS_LIMIT = 17
_LEVELS = np.arange(256, dtype="float32")

# At the largest magnitude, as in torchvision.
_MAX_SHEAR = 0.3
_MAX_TRANSLATION = 150 / 331  # of the image's side
_MAX_ROTATION = math.radians(30)
_MAX_ENHANCEMENT = 0.9
_MAX_DROPPED_BITS = 4


class _Operation(IntEnum):
    IDENTITY = 0
    SHEAR_X = 1
    SHEAR_Y = 2
    TRANSLATE_X = 3
    TRANSLATE_Y = 4
    ROTATE = 5
    BRIGHTNESS = 6
    COLOR = 7
    CONTRAST = 8
    SHARPNESS = 9
    POSTERIZE = 10
    SOLARIZE = 11
    AUTO_CONTRAST = 12
    EQUALIZE = 13


@register_transform
@dataclass(frozen=True)
class RandAugment(Augmentation):
    """Apply random operations to each training image, as torchvision does (arXiv:1909.13719).

    Attributes:
        num_ops: How many operations each image gets, each chosen uniformly from 14.
        magnitude: Their strength, from 0 to `num_magnitude_bins` - 1.
        num_magnitude_bins: The number of magnitudes.
        fill: The pixel value of the area that a shear, translation or rotation leaves empty.
    """

    num_ops: int = 2
    magnitude: float = 9
    num_magnitude_bins: int = 31
    fill: float = 0

    def __post_init__(self) -> None:
        require_number("RandAugment's num_ops", self.num_ops, 0, _NUM_OPS_LIMIT, integer=True)
        require_number("RandAugment's num_magnitude_bins", self.num_magnitude_bins, 2, integer=True)
        require_fraction("RandAugment's magnitude", self.magnitude, self.num_magnitude_bins - 1)
        require_fraction("RandAugment's fill", self.fill, 255)

    @property
    def draws(self) -> int:  # type: ignore[override]
        return 2 * self.num_ops  # the operation and its sign

    def bind(self, data: DatasetStatistics, earlier: Sequence[Transform]) -> TransformFunction:
        require_stored_pixel_scale(self, earlier)
        return self.apply

    def apply(self, images: Tensor, random_values: Tensor | None) -> Tensor:
        """Augment `images` (N, H, W, C) by `random_values` (N, `draws`), or None in evaluation."""
        if random_values is None:
            return images
        strength = self.magnitude / (self.num_magnitude_bins - 1)
        for column in range(0, self.draws, 2):
            operations = ops.cast(random_values[:, column] * len(_Operation), "int32")
            is_negative = random_values[:, column + 1] < 0.5
            enhancements = ops.where(is_negative, -1.0, 1.0) * (_MAX_ENHANCEMENT * strength)
            images = _apply_lookup_tables(images, operations, enhancements, strength)
            images = _apply_blends(images, operations, enhancements)
            images = _apply_affine_maps(images, operations, is_negative, strength, self.fill)
        return images


def _select_by_operation(
    operations: Tensor, choices: dict[_Operation, Tensor], default: Tensor
) -> Tensor:
    for operation, values in choices.items():
        default = ops.where(ops.equal(operations, int(operation)), values, default)
    return default


def _apply_lookup_tables(
    images: Tensor, operations: Tensor, enhancements: Tensor, strength: float
) -> Tensor:
    """Round to 8 bits, and map each channel of each image through its own table."""
    image_count, height, width, channel_count = images.shape
    offsets = np.arange(image_count * channel_count, dtype="int32") * len(_LEVELS)
    # Rows of W * C values broadcast much faster than pixels of C values.
    row_offsets = ops.tile(offsets.reshape(image_count, 1, channel_count), (1, 1, width))
    rows = ops.reshape(images, (image_count, height, -1))
    indices = ops.reshape(ops.cast(ops.clip(rows + 0.5, 0, 255), "int32") + row_offsets, (-1,))
    # An integer sum is the same in any order, so this scatter is deterministic on a GPU.
    counts = ops.segment_sum(ops.ones_like(indices), indices, len(offsets) * len(_LEVELS))
    histograms = ops.reshape(counts, (image_count, channel_count, -1))

    channel_means = ops.sum(ops.cast(histograms, "float32") * _LEVELS, -1) / (height * width)
    means = convert_to_gray(channel_means)[..., None]
    factors = 1 + enhancements[:, None, None]
    quantum = 2 ** round(_MAX_DROPPED_BITS * strength)
    choices = {
        _Operation.BRIGHTNESS: factors * _LEVELS,
        _Operation.CONTRAST: means + factors * ops.subtract(_LEVELS, means),
        _Operation.POSTERIZE: _LEVELS // quantum * quantum,
        _Operation.SOLARIZE: np.where(255 * (1 - strength) > _LEVELS, _LEVELS, 255 - _LEVELS),
        _Operation.AUTO_CONTRAST: _compute_auto_contrast_tables(histograms),
        _Operation.EQUALIZE: _compute_equalization_tables(histograms, height * width),
    }
    tables = _select_by_operation(operations[:, None, None], choices, _LEVELS)
    tables = ops.reshape(ops.floor(ops.clip(tables, 0, 255)), (-1,))
    return ops.reshape(ops.take(tables, indices, 0), images.shape)


def _compute_auto_contrast_tables(histograms: Tensor) -> Tensor:
    lowest = ops.min(ops.where(histograms > 0, _LEVELS, 255.0), -1, keepdims=True)
    highest = ops.max(ops.where(histograms > 0, _LEVELS, 0.0), -1, keepdims=True)
    # The half keeps a quotient that is a whole number from being truncated to the one below.
    stretched = (ops.subtract(_LEVELS, lowest) * 255 + 0.5) / ops.maximum(highest - lowest, 1.0)
    return ops.where(highest > lowest, stretched, _LEVELS)


def _compute_equalization_tables(histograms: Tensor, pixel_count: int) -> Tensor:
    """Return the tables of Pillow's `ImageOps.equalize`."""
    counts_below = ops.cumsum(histograms, -1) - histograms
    steps = (
        ops.max(ops.where(counts_below < pixel_count, counts_below, 0), -1, keepdims=True) // 255
    )
    equalized = (counts_below + steps // 2) // ops.maximum(steps, 1)
    return ops.where(steps > 0, ops.cast(equalized, "float32"), _LEVELS)


def _apply_blends(images: Tensor, operations: Tensor, enhancements: Tensor) -> Tensor:
    """Move each image away from its gray version (color) or its smoothed one (sharpness)."""
    image_count, height, width, channel_count = images.shape

    def get_weights(operation: _Operation) -> Tensor:
        return _select_by_operation(operations, {operation: enhancements}, 0.0)[:, None, None]

    blended = rows = ops.reshape(images, (image_count, height, -1))
    if channel_count == 3:
        chroma = ops.reshape(images - convert_to_gray(images), rows.shape)
        blended += get_weights(_Operation.COLOR) * chroma
    if min(height, width) > 2:
        # Pillow's SMOOTH filter: a 3x3 box with 5 at the center, over 13. It keeps the border.
        sums = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
        inner = slice(channel_count, -channel_count)
        sums = sums[..., : -2 * channel_count] + sums[..., inner] + sums[..., 2 * channel_count :]
        detail = (9 * rows[:, 1:-1, inner] - sums) * (get_weights(_Operation.SHARPNESS) / 13)
        blended += ops.pad(detail, [[0, 0], [1, 1], [channel_count] * 2])
    return ops.reshape(ops.clip(blended, 0, 255), images.shape)


def _apply_affine_maps(
    images: Tensor, operations: Tensor, is_negative: Tensor, strength: float, fill: float
) -> Tensor:
    """Shear, translate or rotate each image, with nearest-neighbor sampling."""
    image_count, height, width, channel_count = images.shape
    table = np.concat([_create_affine_maps(sign * strength, height, width) for sign in (1, -1)])
    maps = ops.take(table, operations + ops.cast(is_negative, "int32") * len(_Operation), 0)
    maps = maps[..., None, None]
    x, y = np.arange(width, dtype="float32") + 0.5, np.arange(height, dtype="float32") + 0.5
    source_x, source_y = (
        ops.floor(maps[:, axis, 0] * x + (maps[:, axis, 1] * y[:, None] + maps[:, axis, 2]))
        for axis in (0, 1)
    )
    is_inside = (source_x >= 0) & (source_x < width) & (source_y >= 0) & (source_y < height)
    offsets = np.arange(image_count, dtype="int32")[:, None, None] * (height * width)
    indices = ops.cast(source_y, "int32") * width + ops.cast(source_x, "int32") + offsets
    fill_pixel = np.full((1, channel_count), fill, np.float32)
    pixels = ops.concatenate([ops.reshape(images, (-1, channel_count)), fill_pixel])
    return ops.take(pixels, ops.where(is_inside, indices, image_count * height * width), 0)


def _create_affine_maps(strength: float, height: int, width: int) -> NDArray[np.float32]:
    """Return for each operation the 2x3 matrix from an output's (x, y, 1) to the input's (x, y)."""
    maps = np.tile(np.eye(2, 3), (len(_Operation), 1, 1))
    maps[_Operation.SHEAR_X, 0, 1] = maps[_Operation.SHEAR_Y, 1, 0] = _MAX_SHEAR * strength
    maps[_Operation.TRANSLATE_X, 0, 2] = -int(_MAX_TRANSLATION * strength * width)
    maps[_Operation.TRANSLATE_Y, 1, 2] = -int(_MAX_TRANSLATION * strength * height)
    cosine, sine = math.cos(_MAX_ROTATION * strength), math.sin(_MAX_ROTATION * strength)
    rotation, center = np.array([[cosine, -sine], [sine, cosine]]), np.array([width, height]) / 2
    maps[_Operation.ROTATE] = np.column_stack([rotation, center - rotation @ center])
    return maps.astype(np.float32)
