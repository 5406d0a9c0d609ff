"""Augmentations that move pixels: flips and crops."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from keras import ops

from trainer.data.transforms.base import (
    OMIT_DEFAULT,
    Augmentation,
    DatasetStatistics,
    Tensor,
    Transform,
    TransformFunction,
)
from trainer.data.transforms.registry import register_transform
from trainer.errors import RecipeError
from trainer.utils.validation import require_number


@register_transform
@dataclass(frozen=True)
class RandomFlip(Augmentation):
    """Mirror half of the training images from left to right."""

    draws = 1

    def bind(self, data: DatasetStatistics, earlier: Sequence[Transform]) -> TransformFunction:
        return self.apply

    def apply(self, images: Tensor, random_values: Tensor | None) -> Tensor:
        """Flip the `images` (N, H, W, C) whose value in `random_values` (N, 1) is below 0.5."""
        if random_values is None:
            return images
        return ops.where(random_values[:, :, None, None] < 0.5, ops.flip(images, 2), images)


@register_transform
@dataclass(frozen=True)
class AlternatingFlip(RandomFlip):
    """Mirror a random half of the images in one epoch, and the other half in the next.

    Any two consecutive epochs then have both orientations of every image (Keller Jordan,
    arXiv:2404.00498).
    """

    alternates = True


@register_transform
@dataclass(frozen=True)
class RandomCrop(Transform):
    """Pad, and then crop: at a random offset in training, and at the centre in evaluation.

    The crop is `size` pixels square, or by default as large as the image. `padding_mode` is
    `constant` for zeros, or `reflect` to mirror the image about its edge pixels.
    """

    size: int | None = None
    padding: int = 0
    padding_mode: Literal["constant", "reflect"] = field(
        default="constant", kw_only=True, metadata={OMIT_DEFAULT: True}
    )
    draws = 2

    def __post_init__(self) -> None:
        require_number("RandomCrop's padding", self.padding, integer=True)
        if self.padding_mode not in ("constant", "reflect"):
            raise RecipeError(
                f"RandomCrop's padding_mode must be constant or reflect, not {self.padding_mode!r}"
            )
        if self.size is not None:
            require_number("RandomCrop's size", self.size, 1, integer=True)

    @property
    def is_identity_in_evaluation(self) -> bool:
        return self.size is None

    def bind(self, data: DatasetStatistics, earlier: Sequence[Transform]) -> TransformFunction:
        return self.apply

    def apply(self, images: Tensor, random_values: Tensor | None) -> Tensor:
        """Crop `images` (N, H, W, C) at the offsets `random_values` (N, 2), or at the centre.

        Raises:
            RecipeError: The crop is larger than the padded images.
        """
        crop_height, crop_width = (self.size, self.size) if self.size else images.shape[1:3]
        padded = pad_images(images, self.padding, self.padding_mode)
        image_count, height, width, channel_count = padded.shape
        if crop_height > height or crop_width > width:
            raise RecipeError(
                f"cannot crop {crop_height}x{crop_width} from images of {height}x{width}"
            )
        if random_values is None:
            top, left = (height - crop_height) // 2, (width - crop_width) // 2
            return padded[:, top : top + crop_height, left : left + crop_width]
        top = ops.cast(random_values[:, 0] * (height - crop_height + 1), "int32")
        left = ops.cast(random_values[:, 1] * (width - crop_width + 1), "int32")
        # One gather from the flattened pixels crops every image at its own offset.
        corner_indices = (np.arange(image_count, dtype="int32") * height + top) * width + left
        offsets = (np.arange(crop_height)[:, None] * width + np.arange(crop_width)).astype("int32")
        pixels = ops.reshape(padded, (-1, channel_count))
        return ops.take(pixels, corner_indices[:, None, None] + offsets, 0)


def pad_images(images: Tensor, padding: int, mode: str) -> Tensor:
    """Add `padding` pixels on each side of N, H, W, C images, in a mode of `keras.ops.pad`.

    Raises:
        RecipeError: The images are too small to be reflected by `padding` pixels.
    """
    if mode == "reflect" and padding >= (side := min(images.shape[1:3])):
        raise RecipeError(f"cannot reflect {padding} pixels of images whose side is {side}")
    return ops.pad(images, [[0, 0], [padding] * 2, [padding] * 2, [0, 0]], mode)
