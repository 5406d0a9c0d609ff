"""Validates the numbers in a recipe, with uniform error messages."""

import math
from numbers import Integral, Real
from typing import Any

from trainer.errors import RecipeError


def require_number(
    name: str, value: Any, minimum: float = 0, limit: float = math.inf, *, integer: bool = False
) -> None:
    """Check that `minimum <= value < limit`.

    Args:
        name: The parameter's name, for the error message.
        value: Its value. A bool is not accepted as a number.
        minimum: The inclusive lower bound.
        limit: The exclusive upper bound.
        integer: Whether `value` must be an integer.

    Raises:
        RecipeError: `value` has another type, or is out of range.
    """
    is_number = isinstance(value, Integral if integer else Real) and not isinstance(value, bool)
    if is_number and minimum <= value < limit:
        return
    expected_type = "an integer" if integer else "a number"
    bounds = f"of at least {minimum}" + (f" and below {limit}" if limit < math.inf else "")
    raise RecipeError(f"{name} must be {expected_type} {bounds}, not {value!r}")


def require_divisible_batch(batch_size: int, replica_count: int) -> None:
    """Raise `RecipeError`, with the nearest valid sizes, unless the batch divides evenly."""
    if remainder := batch_size % replica_count:
        lower_size = batch_size - remainder
        sizes = " or ".join(str(size) for size in (lower_size, lower_size + replica_count) if size)
        raise RecipeError(
            f"batch_size {batch_size} does not divide among {replica_count} replicas; "
            f"a batch_size of {sizes} would"
        )
