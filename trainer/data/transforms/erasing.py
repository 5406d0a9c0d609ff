"""Overwrites a random box of each image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from keras import ops

from trainer.data import rng
from trainer.data.transforms.base import (
    Augmentation,
    DatasetStatistics,
    Tensor,
    Transform,
    TransformFunction,
    is_finite_number,
    require_fraction,
)
from trainer.data.transforms.boxes import (
    BOX_DRAWS,
    create_box_mask,
    normalize_box_ranges,
    sample_box,
)
from trainer.data.transforms.registry import register_transform
from trainer.errors import RecipeError

_NOISE_OFFSET_COUNT = 1 << 16


@register_transform
@dataclass(frozen=True)
class RandomErasing(Augmentation):
    """Overwrite a random box of each training image, as torchvision does (arXiv:1708.04896).

    Attributes:
        p: The probability that an image has a box.
        scale: The range of the box's area, as a fraction of the image's.
        ratio: The range of the box's height divided by its width.
        value: A number, one for each channel, or `random` for standard normal noise. It is on the
            scale of the images after the earlier transforms.
    """

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: float | tuple[float, ...] | Literal["random"] = 0.0
    draws = 2 + BOX_DRAWS  # whether to erase, the noise, the box

    def __post_init__(self) -> None:
        require_fraction("RandomErasing's p", self.p)
        normalize_box_ranges(self)
        if isinstance(self.value, list | tuple) and all(map(is_finite_number, self.value)):
            object.__setattr__(self, "value", tuple(self.value))
        elif not is_finite_number(self.value) and str(self.value) != "random":
            raise RecipeError(
                "RandomErasing's value must be a number, one number for each channel, or "
                f'"random", not {self.value!r}'
            )

    def bind(self, data: DatasetStatistics, earlier: Sequence[Transform]) -> TransformFunction:
        return self.apply

    def apply(self, images: Tensor, random_values: Tensor | None) -> Tensor:
        """Erase `images` (N, H, W, C) by `random_values` (N, `draws`), or None in evaluation.

        Raises:
            RecipeError: `value` does not have one number for each channel.
        """
        height, width, channel_count = images.shape[1:]
        if isinstance(self.value, tuple) and len(self.value) not in (1, channel_count):
            raise RecipeError(
                f"RandomErasing's value {self.value} must have one number for each channel, "
                f"and the images have {channel_count}"
            )
        if random_values is None:
            return images
        top, left, box_height, box_width = sample_box(
            (height, width),
            self.scale,
            (1 / self.ratio[1], 1 / self.ratio[0]),
            random_values[:, 2:],
            max_size=(height - 1, width - 1),
            fallback_size=(0, 0),
        )
        box_height = ops.where(random_values[:, 0] < self.p, box_height, 0.0)
        mask = create_box_mask(height, width, (top, left, box_height, box_width))
        if self.value == "random":
            return ops.where(mask, _sample_noise(images.shape[1:], random_values[:, 1]), images)
        return ops.where(mask, np.array(self.value, np.float32), images)


def _sample_noise(shape: Sequence[int], random_values: Tensor) -> Tensor:
    """Return normal noise (N, *`shape`): for each image, a random window of one constant sequence.

    Unlike `keras.random`, this is the same on every engine and replica count.
    """
    size = math.prod(shape)
    counters = np.arange(2)[:, None], np.arange(size + _NOISE_OFFSET_COUNT)
    radii, angles = rng.generate_uniform(0, "erasing", *counters)
    noise = np.sqrt(-2 * np.log1p(-radii)) * np.cos(2 * np.pi * angles)  # Box-Muller
    offsets = ops.cast(random_values[:, None, None, None] * _NOISE_OFFSET_COUNT, "int32")
    return ops.take(noise, offsets + np.arange(size, dtype="int32").reshape(shape), 0)
