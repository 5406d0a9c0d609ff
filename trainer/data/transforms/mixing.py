"""Augmentations that mix each training sample with a partner, in its image and its target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from keras import ops

from trainer.data.transforms.base import (
    Augmentation,
    DatasetStatistics,
    Tensor,
    Transform,
    TransformFunction,
    require_fraction,
)
from trainer.data.transforms.boxes import create_box_mask
from trainer.data.transforms.registry import register_transform
from trainer.errors import RecipeError
from trainer.utils.validation import require_number

_MIN_ALPHA = 0.001


@dataclass(frozen=True)
class MixingTransform(Augmentation):
    """The base of the transforms that `TransformPipeline.apply_with_targets` applies.

    Attributes:
        alpha: The partner's share is drawn for each sample from Beta(`alpha`, `alpha`).
        p: The probability that a sample is mixed.
    """

    alpha: float = 1.0
    p: float = 1.0
    draws = 5  # whether to mix, two for the share, two for a box

    def __post_init__(self) -> None:
        require_number(f"{type(self).__name__}'s alpha", self.alpha, _MIN_ALPHA)
        require_fraction(f"{type(self).__name__}'s p", self.p)

    def bind(self, data: DatasetStatistics, earlier: Sequence[Transform]) -> TransformFunction:
        is_mixing = [isinstance(other, MixingTransform) for other in earlier]
        if any(is_mixing) and not is_mixing[-1]:
            raise RecipeError(
                f"{type(earlier[-1]).__name__} separates two transforms that mix samples; "
                "put MixUp and CutMix next to each other"
            )
        return lambda images, _: images  # without partners there is nothing to mix

    def compute_partner_weights(self, height: int, width: int, random_values: Tensor) -> Tensor:
        """Return the partner's weight at each pixel, broadcastable to (N, `height`, `width`, 1).

        `random_values` has the shape (N, 4).
        """
        raise NotImplementedError


@register_transform
@dataclass(frozen=True)
class MixUp(MixingTransform):
    """Blend each training image and its target with a partner's (arXiv:1710.09412)."""

    def compute_partner_weights(self, height: int, width: int, random_values: Tensor) -> Tensor:
        return sample_symmetric_beta(self.alpha, random_values)[:, None, None, None]


@register_transform
@dataclass(frozen=True)
class CutMix(MixingTransform):
    """Paste a box from a partner's image, and mix the targets by its area (arXiv:1905.04899)."""

    def compute_partner_weights(self, height: int, width: int, random_values: Tensor) -> Tensor:
        side_fraction = ops.sqrt(sample_symmetric_beta(self.alpha, random_values))
        half_height = ops.floor(side_fraction * (height / 2))
        half_width = ops.floor(side_fraction * (width / 2))
        top = ops.floor(random_values[:, 2] * height) - half_height
        left = ops.floor(random_values[:, 3] * width) - half_width
        mask = create_box_mask(height, width, (top, left, 2 * half_height, 2 * half_width))
        return ops.cast(mask, "float32")


def sample_symmetric_beta(alpha: float, random_values: Tensor) -> Tensor:
    """Map two columns of uniform `random_values` to Beta(`alpha`, `alpha`), without rejection.

    This is Bailey's polar method for Student's t with 2 `alpha` degrees of freedom, followed by
    the map from t to the symmetric beta (Devroye, "Random variate generation in one line of code").
    """
    power = ops.power(1 - random_values[:, 0], 1 / alpha)
    cosine = ops.cos(2 * math.pi * random_values[:, 1])
    ratio = (1 - power) / ops.maximum(power + (1 - power) * cosine * cosine, 1e-30)
    return ops.clip(0.5 + 0.5 * cosine * ops.sqrt(ratio), 0, 1)


def mix_images(
    transforms: Sequence[MixingTransform], images: Tensor, partners: Tensor, random_values: Tensor
) -> tuple[Tensor, Tensor]:
    """Apply one of `transforms` to each sample, chosen uniformly.

    Args:
        transforms: The alternatives.
        images: The samples' images (N, H, W, C).
        partners: Their partners' images, of the same shape.
        random_values: The values (N, `draws`) of the first of `transforms`.

    Returns:
        The mixed images, and each partner's share (N, 1) of the target.
    """
    height, width = images.shape[1:3]
    choices, weights = random_values[:, 0, None, None, None] * len(transforms), 0.0
    for index, transform in enumerate(transforms):
        is_chosen = ops.logical_and(choices >= index, choices < index + transform.p)
        candidates = transform.compute_partner_weights(height, width, random_values[:, 1:])
        weights = ops.where(is_chosen, candidates, weights)
    return images * (1 - weights) + partners * weights, ops.mean(weights, (1, 2))
