"""Applies a table to each tile of an array. With a 1x1 table, it copies, adds or clears."""

import json
from functools import cache
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from trainer.kernels.native import vectors
from trainer.kernels.native.compiler import Kernel
from trainer.kernels.native.vectors import LANE_COUNT, Extent, Integer, Maps, emit_offset, locate
from trainer.kernels.winograd import Table

_MAX_OUTER_VECTOR_COUNT = 3


class Tiles(NamedTuple):
    """`corners` has the first element of each tile. The strides are those within a tile."""

    corners: Maps
    row_stride: Integer = 0
    column_stride: Integer = 0


class Transform(NamedTuple):
    """Sets each tile of `target` to `table @ tile @ table.T`. `extent` counts tiles."""

    source: Tiles
    target: Tiles
    extent: Extent


@cache
def create_transform_kernel(table: Table, *, accumulate: bool = False) -> Kernel:
    """Return the kernel for `table`. With `accumulate`, it adds to `target`."""
    settings = json.dumps([table, accumulate])  # a string is a compile-time constant to Numba

    def transform_tiles(arguments: Any) -> None:
        source, target, extent = arguments[0]
        # Channels are innermost, for sequential access, unless that loop would be very short.
        counts = extent.column_count, -(-extent.channel_count // LANE_COUNT)
        source_steps = source.corners.column_stride, LANE_COUNT
        target_steps = target.corners.column_stride, LANE_COUNT
        if counts[1] <= _MAX_OUTER_VECTOR_COUNT:
            counts, source_steps, target_steps = (
                counts[::-1],
                source_steps[::-1],
                target_steps[::-1],
            )
        for image in range(extent.image_count):
            for row in range(extent.row_count):
                source_row = locate(source.corners, image, row, 0, 0)
                target_row = locate(target.corners, image, row, 0, 0)
                for outer in range(counts[0]):
                    for inner in range(counts[1]):
                        _transform_tile(
                            settings,
                            source_row + (outer * source_steps[0] + inner * source_steps[1]),
                            target_row + (outer * target_steps[0] + inner * target_steps[1]),
                            (source.row_stride, source.column_stride),
                            (target.row_stride, target.column_stride),
                        )

    return transform_tiles


@intrinsic(prefer_literal=True)
def _transform_tile(
    _context: Any, settings: Any, source: Any, target: Any, source_strides: Any, target_strides: Any
) -> Any:
    table, accumulate = json.loads(settings.literal_value)
    output_size, input_size = len(table), len(table[0])

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        source, target = values[1:3]
        source_strides, target_strides = (cgutils.unpack_tuple(builder, x) for x in values[3:])
        stack = cgutils.alloca_once(builder, vectors.IR_VECTOR, input_size * output_size)
        stack = builder.bitcast(stack, source.type)
        # Each row of the source becomes a column on the stack, and each row of that a column of
        # the target.
        passes = [
            (input_size, source, source_strides, stack, (input_size * LANE_COUNT, LANE_COUNT)),
            (output_size, stack, (input_size * LANE_COUNT, LANE_COUNT), target, target_strides),
        ]
        for row_count, reads, read_strides, writes, write_strides in passes:
            with cgutils.for_range(builder, source_strides[0].type(row_count)) as loop:
                row = emit_offset(builder, reads, loop.index, read_strides[0])
                column = emit_offset(builder, writes, loop.index, write_strides[1])
                inputs = [
                    vectors.emit_load(builder, emit_offset(builder, row, index, read_strides[1]))
                    for index in range(input_size)
                ]
                for index, output in enumerate(_emit_table_product(builder, table, inputs)):
                    pointer = emit_offset(builder, column, index, write_strides[0])
                    if accumulate and writes is target:
                        previous = vectors.emit_load(builder, pointer)
                        output = vectors.emit_arithmetic(builder, "fadd", output, previous)
                    vectors.emit_store(builder, pointer, output)
        return context.get_dummy_value()

    return types.none(settings, source, target, source_strides, target_strides), emit


def _emit_table_product(builder: Any, table: list[list[float]], inputs: list[Any]) -> list[Any]:
    """Emit `table @ inputs`.

    The points p and -p give adjacent rows or columns that differ only in signs. Such a pair
    shares its products, which halves the arithmetic.
    """
    columns, inputs = [list(column) for column in zip(*table, strict=True)], list(inputs)
    for index in _find_sign_pairs(columns):
        columns[index : index + 2] = _split_by_sign(*columns[index : index + 2])
        inputs[index : index + 2] = _emit_sum_and_difference(builder, *inputs[index : index + 2])
    rows = [list(row) for row in zip(*columns, strict=True)]
    paired_rows = _find_sign_pairs(rows)
    for index in paired_rows:
        rows[index : index + 2] = _split_by_sign(*rows[index : index + 2])
    outputs = [_emit_dot_product(builder, row, inputs) for row in rows]
    for index in paired_rows:
        outputs[index : index + 2] = _emit_sum_and_difference(builder, *outputs[index : index + 2])
    return outputs


def _find_sign_pairs(rows: list[list[float]]) -> list[int]:
    """Return the even indices of the rows that equal the next one, apart from signs."""
    magnitudes = [list(map(abs, row)) for row in rows]
    return [i for i in range(0, len(rows) - 1, 2) if magnitudes[i] == magnitudes[i + 1]]


def _split_by_sign(first: list[float], second: list[float]) -> list[list[float]]:
    """Return the two rows whose sum is `first` and whose difference is `second`."""
    return [[(a + sign * b) / 2 for a, b in zip(first, second, strict=True)] for sign in (1, -1)]


def _emit_sum_and_difference(builder: Any, left: Any, right: Any) -> list[Any]:
    return [vectors.emit_arithmetic(builder, name, left, right) for name in ("fadd", "fsub")]


def _emit_dot_product(builder: Any, coefficients: list[float], inputs: list[Any]) -> Any:
    terms = [term for term in zip(coefficients, inputs, strict=True) if term[0]]
    total = None
    for coefficient, vector in sorted(terms, key=lambda term: term[0] != 1):  # 1 needs no product
        factor = vectors.IR_VECTOR([coefficient] * LANE_COUNT)
        product = vectors.emit_arithmetic(builder, "fmul", vector, factor)
        total = vectors.emit_arithmetic(builder, "fadd", total, product) if total else product
    return total or vectors.IR_VECTOR(None)
