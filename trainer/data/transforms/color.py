"""Augmentations of brightness and colour."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from keras import ops

from trainer.data.transforms.base import (
    OMIT_DEFAULT,
    Augmentation,
    DatasetStatistics,
    Tensor,
    Transform,
    TransformFunction,
    require_fraction,
    require_stored_pixel_scale,
)
from trainer.data.transforms.registry import register_transform
from trainer.utils.validation import require_number

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)


@register_transform
@dataclass(frozen=True)
class ColorJitter(Augmentation):
    """Vary each training image's brightness, contrast, saturation and hue, in that order.

    As in torchvision, the first three are scaled by a factor that is uniform between 1 - value and
    1 + value, and the hue is shifted by up to `hue` turns in either direction. Only RGB images have
    saturation and hue.
    """

    brightness: float = 0.0
    contrast: float = 0.0
    saturation: float = field(default=0.0, metadata={OMIT_DEFAULT: True})
    hue: float = field(default=0.0, metadata={OMIT_DEFAULT: True})

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            require_number(f"ColorJitter's {name}", getattr(self, name), 0, 1)
        require_fraction("ColorJitter's hue", self.hue, 0.5)

    @property
    def draws(self) -> int:  # type: ignore[override]
        # The count determines the random values of the later transforms, and so of stored runs.
        return 4 if self.saturation or self.hue else 2

    def bind(self, data: DatasetStatistics, earlier: Sequence[Transform]) -> TransformFunction:
        require_stored_pixel_scale(self, earlier)
        return self.apply

    def apply(self, images: Tensor, random_values: Tensor | None) -> Tensor:
        """Jitter `images` (N, H, W, C) by `random_values` (N, `draws`), or None in evaluation."""
        if random_values is None:
            return images
        signed_values = 2 * random_values[:, :, None, None, None] - 1
        images = ops.clip(images * (1 + self.brightness * signed_values[:, 0]), 0, 255)
        luma = images * (3 * _LUMA_WEIGHTS) if images.shape[-1] == 3 else images
        mean = ops.mean(luma, (1, 2, 3), keepdims=True)
        images = _blend_images(mean, images, 1 + self.contrast * signed_values[:, 1])
        if self.saturation and images.shape[-1] == 3:
            factors = 1 + self.saturation * signed_values[:, 2]
            images = _blend_images(convert_to_gray(images), images, factors)
        if self.hue and images.shape[-1] == 3:
            images = _shift_hue(images, self.hue * signed_values[:, 3])
        return images


def convert_to_gray(pixels: Tensor) -> Tensor:
    """Return the luma (..., 1) of RGB `pixels` (..., 3), or else the mean of their channels."""
    if pixels.shape[-1] != 3:
        return ops.mean(pixels, -1, keepdims=True)
    return ops.sum(pixels * _LUMA_WEIGHTS, -1, keepdims=True)


def _blend_images(origins: Tensor, images: Tensor, factors: Tensor) -> Tensor:
    return ops.clip(origins + (images - origins) * factors, 0, 255)


def _shift_hue(images: Tensor, turns: Tensor) -> Tensor:
    hsv = ops.image.rgb_to_hsv(images, "channels_last")
    hue = hsv[..., :1] + turns
    hsv = ops.concatenate([hue - ops.floor(hue), hsv[..., 1:]], -1)
    return ops.image.hsv_to_rgb(hsv, "channels_last")
