"""Transforms that rescale pixel values, identically in training and evaluation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainer.data.transforms.base import (
    DatasetStatistics,
    Transform,
    TransformFunction,
    require_stored_pixel_scale,
)
from trainer.data.transforms.color import ColorJitter
from trainer.data.transforms.rand_augment import RandAugment
from trainer.data.transforms.registry import register_transform
from trainer.errors import RecipeError
from trainer.utils.validation import require_number


@register_transform
@dataclass(frozen=True)
class Scale(Transform):
    """Multiply the pixels by `factor`."""

    factor: float
    rescales_pixels = True

    def __post_init__(self) -> None:
        require_number("Scale's factor", self.factor, -math.inf)

    def bind(self, data: DatasetStatistics, earlier: Sequence[Transform]) -> TransformFunction:
        return lambda images, _: images * self.factor


@register_transform
@dataclass(frozen=True)
class SubtractMean(Transform):
    """Subtract the data set's mean image, `mean.binaryproto`."""

    rescales_pixels = True

    def bind(self, data: DatasetStatistics, earlier: Sequence[Transform]) -> TransformFunction:
        if not all(isinstance(other, ColorJitter | RandAugment) for other in earlier):
            raise RecipeError("SubtractMean must come first: the mean is of the stored pixels")
        mean_image = np.ascontiguousarray(data.mean_image)
        return lambda images, _: images - mean_image


@register_transform
@dataclass(frozen=True)
class Normalize(Transform):
    """Give each channel mean 0 and standard deviation 1, by the training split's statistics."""

    rescales_pixels = True

    def bind(self, data: DatasetStatistics, earlier: Sequence[Transform]) -> TransformFunction:
        require_stored_pixel_scale(self, earlier)
        mean = np.array(data.mean, np.float32)
        inverse_std = data.inverse_std.astype(np.float32)
        return lambda images, _: (images - mean) * inverse_std
