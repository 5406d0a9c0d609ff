"""Correlates each channel with its own window.

With suitable strides, this is a depthwise convolution, either of its gradients, a mean over the
pixels, or a product with one factor for each channel.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from trainer.kernels.native import vectors
from trainer.kernels.native.vectors import LANE_COUNT, Extent, Integer, Maps, emit_offset, locate

_MAX_BLOCK_SIZE = 8  # the vectors whose sums are kept in registers


class WindowAxis(NamedTuple):
    """Output `i` reads source `i * stride + j * dilation - padding` for element `j` of the window.

    Indices outside `range(source_size)` are skipped, so the source needs no margins.
    """

    source_size: Integer
    window_size: Integer
    stride: Integer = 1
    padding: Integer = 0
    dilation: Integer = 1


class Correlation(NamedTuple):
    """Sets `target`, whose shape is `extent`, or adds to it if `accumulate` is not 0.

    If the `image_stride` of `target` is 0, the results of all images are summed.
    """

    source: Maps
    window: Maps
    target: Maps
    extent: Extent
    rows: WindowAxis
    columns: WindowAxis
    accumulate: Integer = 0


@register_jitable(forceinline=True, error_model="numpy")
def _clip_window(axis: WindowAxis, index: int) -> tuple[int, int, int]:
    """Return the first window element within the source, its source index, and their count."""
    origin = index * axis.stride - axis.padding
    start, stop = max(-origin, 0), axis.source_size - origin
    if axis.dilation > 1:
        start, stop = -(-start // axis.dilation), -(-stop // axis.dilation)
    return start, origin + start * axis.dilation, min(stop, axis.window_size) - start


def correlate_channels(arguments: Any) -> None:
    source, window, target, extent, rows, columns, accumulate = arguments[0]
    source_strides = source.row_stride * rows.dilation, source.column_stride * columns.dilation
    strides = (*source_strides, window.row_stride, window.column_stride)
    vector_count = -(-extent.channel_count // LANE_COUNT)
    block_size = -(-vector_count // -(-vector_count // _MAX_BLOCK_SIZE))
    for image in range(extent.image_count):
        is_added = accumulate != 0 or (image > 0 and target.image_stride == 0)
        for row in range(extent.row_count):
            window_top, top, height = _clip_window(rows, row)
            for block in range(-(-vector_count // block_size)):  # a variable step could raise
                start = block * block_size
                channel, size = start * LANE_COUNT, min(block_size, vector_count - start)
                for column in range(extent.column_count):
                    window_left, left, width = _clip_window(columns, column)
                    pointers = (
                        locate(source, image, top, left, channel),
                        locate(window, image, window_top, window_left, channel),
                        locate(target, image, row, column, channel),
                    )
                    _correlate_block(pointers, strides, (height, width, size), is_added)


@intrinsic
def _correlate_block(_context: Any, pointers: Any, strides: Any, sizes: Any, is_added: Any) -> Any:
    """Compute adjacent vectors of one output pixel, with a version for each count of them."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pointers, strides, sizes = (cgutils.unpack_tuple(builder, x) for x in values[:3])
        for size in range(1, _MAX_BLOCK_SIZE + 1):
            with builder.if_then(builder.icmp_signed("==", sizes[2], sizes[2].type(size))):
                _emit_block(builder, pointers, strides, (*sizes[:2], size), values[3])
        return context.get_dummy_value()

    return types.none(pointers, strides, sizes, is_added), emit


def _emit_block(builder: Any, pointers: Any, strides: Any, sizes: Any, is_added: Any) -> None:
    (source, window, target), (height, width, size) = pointers, sizes
    sums = [cgutils.alloca_once_value(builder, vectors.IR_VECTOR(None)) for _ in range(size)]

    def load_vector(pointer: Any, index: int) -> Any:
        return vectors.emit_load(builder, emit_offset(builder, pointer, index, LANE_COUNT))

    with cgutils.for_range(builder, height) as row, cgutils.for_range(builder, width) as column:
        # LLVM does not unroll a loop with assembly in it. Unrolling one this short slows it down.
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        pixels = [
            emit_offset(
                builder, emit_offset(builder, start, row.index, steps[0]), column.index, steps[1]
            )
            for start, steps in ((source, strides[:2]), (window, strides[2:]))
        ]
        for index, total in enumerate(sums):
            factors = (load_vector(pixel, index) for pixel in pixels)
            vectors.emit_increment(
                builder, total, vectors.emit_arithmetic(builder, "fmul", *factors)
            )
    with builder.if_then(is_added):
        for index, total in enumerate(sums):
            vectors.emit_increment(builder, total, load_vector(target, index))
    for index, total in enumerate(sums):
        pointer = emit_offset(builder, target, index, LANE_COUNT)
        vectors.emit_store(builder, pointer, builder.load(total))
