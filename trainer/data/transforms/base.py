"""The base class of transforms, and the data set statistics that they are bound to."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from datatools.storage.dataset import Dataset
from trainer.errors import RecipeError

Tensor = Any

TransformFunction = Callable[[Tensor, Tensor | None], Tensor]
"""Maps images (N, H, W, C) and random values (N, `draws`), or None in evaluation, to images."""

OMIT_DEFAULT = "omit_default"
"""Field metadata: a run records the field only if it is set, so earlier records stay valid."""


@dataclass(frozen=True)
class DatasetStatistics:
    """The training split's mean image (H, W, C) and per-channel statistics, in RGB order."""

    mean_image: NDArray[np.float32]
    mean: Sequence[float]
    std: Sequence[float]

    @property
    def inverse_std(self) -> NDArray[np.float64]:
        """1 / `std` for each channel, or 1 for a constant channel."""
        return np.array([1 / (std or 1) for std in self.std])

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Read the statistics of a stored data set."""
        return cls.from_metadata(dataset.read_mean_image(), dataset.manifest.to_json())

    @classmethod
    def from_metadata(cls, mean_image: NDArray[np.float32], metadata: Mapping[str, Any]) -> Self:
        """Combine an RGB `mean_image` with a manifest's or run's `channels`, `mean` and `std`."""
        rgb_order = slice(None, None, -1 if metadata["channels"] == "bgr" else 1)
        return cls(mean_image, metadata["mean"][rgb_order], metadata["std"][rgb_order])


class Transform:
    """The base of all transforms. Make a subclass a frozen dataclass, so that runs record it."""

    draws: ClassVar[int] = 0
    """How many uniform random values it needs for each image."""

    alternates: ClassVar[bool] = False
    """Whether each record keeps its random values, shifted by 0.5 (modulo 1) in each epoch."""

    rescales_pixels: ClassVar[bool] = False
    """Whether its output is no longer on the scale of the stored pixel values."""

    @property
    def is_identity_in_evaluation(self) -> bool:
        """Whether it returns its input in evaluation, so that an export may omit it."""
        return False

    def bind(self, data: DatasetStatistics, earlier: Sequence[Transform]) -> TransformFunction:
        """Return the function that applies this transform.

        Args:
            data: The statistics of the training split.
            earlier: The transforms that come before this one.

        Raises:
            RecipeError: This transform cannot follow `earlier`.
        """
        raise NotImplementedError


class Augmentation(Transform):
    """A transform that returns its input in evaluation."""

    @property
    def is_identity_in_evaluation(self) -> bool:
        return True


def require_fraction(name: str, value: Any, maximum: float = 1) -> None:
    """Raise a `RecipeError` unless `value` is a number from 0 to `maximum`, inclusive."""
    if not (is_finite_number(value) and 0 <= value <= maximum):
        raise RecipeError(f"{name} must be a number from 0 to {maximum}, not {value!r}")


def is_finite_number(value: Any) -> bool:
    """Return whether `value` is a finite real number, and not a bool."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def require_stored_pixel_scale(transform: Transform, earlier: Sequence[Transform]) -> None:
    """Raise a `RecipeError` if one of the transforms before `transform` rescales the pixels."""
    if any(other.rescales_pixels for other in earlier):
        name = type(transform).__name__
        raise RecipeError(f"{name} needs the stored pixel values, so it must come earlier")
