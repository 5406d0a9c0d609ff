"""Random rectangles within an image."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from keras import ops

from trainer.data.transforms.base import Tensor, Transform, is_finite_number
from trainer.errors import RecipeError

Box = tuple[Tensor, Tensor, Tensor, Tensor]
"""Top, left, height and width, each of shape (N,), in whole pixels as float32."""

_ATTEMPT_COUNT = 10
BOX_DRAWS = 2 + 2 * _ATTEMPT_COUNT


def normalize_box_ranges(transform: Transform) -> None:
    """Validate the fields `scale` and `ratio` of a frozen `transform`, and store them as tuples.

    Raises:
        RecipeError: One is not an ordered pair of numbers within its bounds.
    """
    checks: list[tuple[str, str, Callable[[float, float], bool]]] = [
        ("scale", "0 <= low <= high <= 1", lambda low, high: 0 <= low <= high <= 1),
        ("ratio", "0 < low <= high", lambda low, high: 0 < low <= high),
    ]
    for name, bounds, is_in_bounds in checks:
        value = getattr(transform, name)
        is_pair = isinstance(value, list | tuple) and len(value) == 2
        if not (is_pair and all(map(is_finite_number, value)) and is_in_bounds(*value)):
            raise RecipeError(
                f"{type(transform).__name__}'s {name} must be a pair (low, high) with {bounds}, "
                f"not {value!r}"
            )
        object.__setattr__(transform, name, tuple(value))


def sample_box(
    image_size: Sequence[int],
    scale: Sequence[float],
    ratio: Sequence[float],
    random_values: Tensor,
    *,
    max_size: Sequence[int],
    fallback_size: Sequence[int],
) -> Box:
    """Draw a box for each image as torchvision does: the first of ten attempts that fits.

    Args:
        image_size: The height and width of the images.
        scale: The range of the box's area, as a fraction of the image's. It is drawn uniformly.
        ratio: The range of its width divided by its height. It is drawn log-uniformly.
        random_values: Uniform values of shape (N, `BOX_DRAWS`).
        max_size: The largest height and width that fit.
        fallback_size: The height and width of the central box that is used if no attempt fits.
    """
    area_values, ratio_values = ops.split(random_values[:, 2:], 2, 1)
    areas = math.prod(image_size) * (scale[0] + (scale[1] - scale[0]) * area_values)
    ratios = ratio[0] * ops.exp(math.log(ratio[1] / ratio[0]) * ratio_values)
    sizes = ops.round(ops.sqrt(ops.stack([areas / ratios, areas * ratios], -1)))
    fits = ops.all(ops.logical_and(sizes > 0, sizes <= np.array(max_size, np.float32)), -1)
    attempts = np.arange(_ATTEMPT_COUNT, dtype="int32")
    first_attempt = ops.min(ops.where(fits, attempts, _ATTEMPT_COUNT), 1, keepdims=True)
    size = ops.sum(ops.where(ops.equal(attempts, first_attempt)[..., None], sizes, 0.0), 1)
    is_found = first_attempt < _ATTEMPT_COUNT
    size = ops.where(is_found, size, np.array(fallback_size, np.float32))
    margin = ops.subtract(np.array(image_size, np.float32), size)
    corner = ops.floor(ops.where(is_found, random_values[:, :2] * (margin + 1), margin / 2))
    return corner[:, 0], corner[:, 1], size[:, 0], size[:, 1]


def create_box_mask(height: int, width: int, box: Box) -> Tensor:
    """Return booleans (N, `height`, `width`, 1) that are true within each image's `box`."""

    def create_interval_mask(size: int, start: Tensor, length: Tensor) -> Tensor:
        offsets = ops.arange(size, dtype="float32") - start[:, None]
        return ops.logical_and(offsets >= 0, offsets < length[:, None])

    top, left, box_height, box_width = box
    return ops.logical_and(
        create_interval_mask(height, top, box_height)[:, :, None, None],
        create_interval_mask(width, left, box_width)[:, None, :, None],
    )
