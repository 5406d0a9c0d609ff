"""Validates the options that say how to read an array as images."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

from datatools.errors import DataError

AXIS_ORDERS = ("nhwc", "nchw")
ARRAY_OPTIONS = frozenset({"channels", "axes", "image_shape", "pixel_range"})


def validate_array_options(axes: object, image_shape: object, pixel_range: object) -> None:
    """Raise `DataError` unless each argument is None or a valid value of its option."""
    if axes not in (None, *AXIS_ORDERS):
        raise DataError(f"--axes must be {' or '.join(AXIS_ORDERS)}, not {axes!r}")
    if image_shape is not None and not (
        isinstance(image_shape, Sequence)
        and len(image_shape) in (2, 3)
        and all(isinstance(size, Integral) and int(size) > 0 for size in image_shape)
    ):
        raise DataError(f"--image-shape must be 2 or 3 positive integers, not {image_shape!r}")
    if pixel_range not in (None, "keep") and not (
        isinstance(pixel_range, Sequence)
        and len(pixel_range) == 2
        and all(isinstance(value, Real) and math.isfinite(value) for value in pixel_range)
        and pixel_range[0] != pixel_range[1]
    ):
        raise DataError(
            f'--pixel-range must be two different numbers or "keep", not {pixel_range!r}'
        )
