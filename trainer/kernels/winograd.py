"""The tables of Winograd's minimal filtering (Lavin and Gray, arXiv:1509.09308).

A tile of t x t outputs of a k x k kernel takes (t + k - 1)² products in place of (t k)²: 36 for 144
with F(4x4, 3x3). The gradients use the transposed tables, and save as much. In float32 the result
is within about 2e-5 of the largest output.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import prod
from typing import NamedTuple, SupportsFloat

Table = tuple[tuple[float, ...], ...]
"""A matrix that is applied to the rows of a tile and then to its columns."""

IDENTITY: Table = ((1.0,),)

# By the side of an input tile: the positive points that amplify rounding errors least. Their
# negatives and infinity are points too, and so is 0 if the side is even.
_POSITIVE_POINTS = {
    5: (0.5, 1.25),
    6: (0.625, 1.5),
    7: (0.25, 0.875, 1.75),
    8: (0.5, 1, 2),
    9: (0.25, 0.75, 1.125, 2),
}
INPUT_TILE_SIZES = tuple(_POSITIVE_POINTS)


class Tables(NamedTuple):
    """An output tile is `output @ ((kernel @ weights) * (input @ pixels))`, along each axis."""

    input: Table = IDENTITY
    kernel: Table = IDENTITY
    output: Table = IDENTITY


@cache
def build_tables(tile_size: int, kernel_size: int) -> Tables:
    """Return the tables of F(`tile_size`, `kernel_size`)."""
    side = tile_size + kernel_size - 1
    points = [sign * Fraction(x) for x in _POSITIVE_POINTS[side] for sign in (1, -1)]
    points += [Fraction(0)] * (1 - side % 2)
    other_points = [[other for other in points if other != point] for point in points]
    input_rows = [[*_expand_roots(roots), Fraction(0)] for roots in other_points]
    kernel_rows = [
        [point**power / prod(point - root for root in roots) for power in range(kernel_size)]
        for point, roots in zip(points, other_points, strict=True)
    ]
    output_columns = [[point**power for power in range(tile_size)] for point in points]
    return Tables(
        _create_table([*input_rows, _expand_roots(points)]),
        _create_table([*kernel_rows, [0] * (kernel_size - 1) + [1]]),
        transpose_table(_create_table([*output_columns, [0] * (tile_size - 1) + [1]])),
    )


def transpose_table(table: Table) -> Table:
    return tuple(zip(*table, strict=True))


def _expand_roots(roots: list[Fraction]) -> list[Fraction]:
    """Return the coefficients of the monic polynomial with `roots`, the constant first."""
    coefficients = [Fraction(1)]
    for root in roots:
        pairs = zip([Fraction(0), *coefficients], [*coefficients, Fraction(0)], strict=True)
        coefficients = [lower - root * same for lower, same in pairs]
    return coefficients


def _create_table(rows: Sequence[Sequence[SupportsFloat]]) -> Table:
    return tuple(tuple(map(float, row)) for row in rows)
