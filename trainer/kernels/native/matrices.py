"""The matrix product. Every convolution and gradient does its multiplications here."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from trainer.kernels.native import vectors
from trainer.kernels.native.vectors import (
    CACHE_LINE_SIZE,
    LANE_COUNT,
    Integer,
    Pointer,
    emit_offset,
)

# By the width of a register tile in vectors: its heights. The lesser ones are for remainders.
_TILE_HEIGHTS = (
    {3: (4, 1), 2: (6, 4, 1), 1: (8, 1)}
    if vectors.REGISTER_COUNT == 16
    else {3: (8, 4, 1), 2: (8, 4, 1), 1: (8, 1)}
)
_INTEGER = ir.IntType(64)
_TILE_SIZE = 3 * LANE_COUNT * _TILE_HEIGHTS[3][0]
_CACHE_SIZE = 128_000  # the floats in a small L2 cache
_MAX_DEPTH = 192  # keeps a strip of the right operand in the L1 cache


class Matrices(NamedTuple):
    """A stack of matrices. Only the left operand may have a `column_stride` other than 1."""

    start: Pointer
    matrix_stride: Integer
    row_stride: Integer
    column_stride: Integer = 1

    def transpose(self) -> Matrices:
        return self._replace(row_stride=self.column_stride, column_stride=self.row_stride)


class Product(NamedTuple):
    """Sets `target` to `left @ right`, or adds that if `accumulate` is not 0."""

    left: Matrices
    right: Matrices
    target: Matrices
    matrix_count: Integer
    row_count: Integer
    depth: Integer
    column_count: Integer  # a multiple of LANE_COUNT
    accumulate: Integer = 0


def multiply_matrices(arguments: Any) -> None:
    left, right, target, matrix_count, row_count, depth, column_count, accumulate = arguments[0]
    # The processor cannot predict the loads of a stack that exceeds its cache. So each register
    # tile prefetches its share of the next three matrices.
    tile_count = -(-depth // _MAX_DEPTH) * (row_count * column_count // _TILE_SIZE) + 1
    stack_size = matrix_count * (left.matrix_stride + right.matrix_stride + target.matrix_stride)
    is_prefetched = matrix_count > 1 and stack_size > _CACHE_SIZE
    left_share, right_share = left.matrix_stride // tile_count, right.matrix_stride // tile_count
    target_share = target.matrix_stride // tile_count
    for index in range(matrix_count):
        left_start = left.start + index * left.matrix_stride
        right_start = right.start + index * right.matrix_stride
        target_start, tile_index = target.start + index * target.matrix_stride, 0
        for start in range(0, depth, _MAX_DEPTH):
            column = 0
            while column < column_count:
                remaining = (column_count - column) // LANE_COUNT
                row, width = 0, 2 if remaining == 4 else min(remaining, 3)
                while row < row_count:
                    if is_prefetched:
                        _prefetch_share(left_start + left.matrix_stride, tile_index, left_share)
                        _prefetch_share(right_start + right.matrix_stride, tile_index, right_share)
                        _prefetch_share(
                            target_start + target.matrix_stride, tile_index, target_share
                        )
                        tile_index += 1
                    row += _multiply_tile(
                        left_start + (row * left.row_stride + start * left.column_stride),
                        right_start + (start * right.row_stride + column),
                        target_start + (row * target.row_stride + column),
                        (left.row_stride, left.column_stride, right.row_stride, target.row_stride),
                        (row_count - row, min(depth - start, _MAX_DEPTH), width),
                        accumulate + start,
                    )
                column += width * LANE_COUNT


@vectors.define_intrinsic(types.none(vectors.POINTER, types.intp, types.intp))
def _prefetch_share(builder: Any, matrix: Any, index: Any, size: Any) -> None:
    start = emit_offset(builder, matrix, index, size)
    with cgutils.for_range_slice(builder, _INTEGER(0), size, _INTEGER(CACHE_LINE_SIZE)) as (
        offset,
        _,
    ):
        options = map(ir.IntType(32), (0, 2, 1))  # read, into the L2 cache, data
        pointer = emit_offset(builder, start, offset, 1)
        vectors.emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *options)


@intrinsic
def _multiply_tile(
    _context: Any, left: Any, right: Any, target: Any, strides: Any, sizes: Any, accumulate: Any
) -> Any:
    """Compute the tallest register tile that fits in `sizes`, and return its height."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        left, right, target, strides, sizes, accumulate = values
        row_stride, *strides = cgutils.unpack_tuple(builder, strides)
        row_count, depth, actual_width = cgutils.unpack_tuple(builder, sizes)
        end = builder.append_basic_block()
        with builder.goto_block(end):
            result = builder.phi(_INTEGER)
        for width, heights in _TILE_HEIGHTS.items():
            for height in heights:
                has_width = builder.icmp_signed("==", actual_width, _INTEGER(width))
                has_height = builder.icmp_signed(">=", row_count, _INTEGER(height))
                with builder.if_then(builder.and_(has_width, has_height)):
                    rows = [emit_offset(builder, left, row, row_stride) for row in range(height)]
                    function = _define_tile_function(builder.module, height, width)
                    builder.call(function, [depth, *strides, accumulate, right, target, *rows])
                    result.add_incoming(_INTEGER(height), builder.block)
                    builder.branch(end)
        builder.unreachable()
        builder.position_at_end(end)
        return result

    return types.intp(left, right, target, strides, sizes, accumulate), emit


def _define_tile_function(module: Any, height: int, width: int) -> Any:
    """Each row has its own pointer and the function is not inlined, so its loop has no spills."""
    argument_types = [_INTEGER] * 5 + [ir.FloatType().as_pointer()] * (2 + height)
    function_type = ir.FunctionType(ir.VoidType(), argument_types)
    function = ir.Function(module, function_type, f"multiply_tile_{height}x{width}")
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    depth, left_stride, right_stride, target_stride, accumulate = function.args[:5]
    right, target, *left_rows = function.args[5:]
    sums = {
        (row, column): cgutils.alloca_once_value(builder, vectors.IR_VECTOR(None))
        for row in range(height)
        for column in range(width)
    }

    def locate_target(row: int, column: int) -> Any:
        row_start = emit_offset(builder, target, row, target_stride)
        return emit_offset(builder, row_start, column, LANE_COUNT)

    builder.assume(builder.icmp_signed(">", depth, _INTEGER(0)))
    with cgutils.for_range(builder, depth) as loop:
        right_row = emit_offset(builder, right, loop.index, right_stride)
        right_vectors = [
            vectors.emit_load(builder, emit_offset(builder, right_row, column, LANE_COUNT))
            for column in range(width)
        ]
        for row, left_row in enumerate(left_rows):
            scalar = builder.load(emit_offset(builder, left_row, loop.index, left_stride))
            factor = vectors.emit_broadcast(builder, scalar)
            for column, right_vector in enumerate(right_vectors):
                product = vectors.emit_arithmetic(builder, "fmul", factor, right_vector)
                vectors.emit_increment(builder, sums[row, column], product)
    with builder.if_then(builder.icmp_signed("!=", accumulate, _INTEGER(0))):
        for index, total in sums.items():
            vectors.emit_increment(
                builder, total, vectors.emit_load(builder, locate_target(*index))
            )
    for index, total in sums.items():
        vectors.emit_store(builder, locate_target(*index), builder.load(total))
    builder.ret_void()
    return function
