"""A convolution as three passes: encode tiles, multiply matrices, and decode tiles.

With Winograd's tables, each point of a tile has its own matrix product. In a direct convolution
a tile is one output pixel, its encoding is a copy of its window, and the tables are the identity.
Where a tensor already has the layout of such a copy, the product uses it in place.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from trainer.kernels import winograd
from trainer.kernels.graph import Convolution
from trainer.kernels.memory import (
    Buffer,
    Floats,
    Layout,
    Scope,
    Tensor,
    round_up,
)
from trainer.kernels.native.matrices import Matrices, Product, multiply_matrices
from trainer.kernels.native.tiles import Tiles, Transform, create_transform_kernel
from trainer.kernels.native.vectors import CACHE_LINE_SIZE, LANE_COUNT, Extent, Integer, Maps
from trainer.kernels.operations.base import Context, Operation
from trainer.kernels.program import ProgramBuilder
from trainer.kernels.scheduler import CHUNK_INDEX, FIRST_ITEM, ITEM_COUNT
from trainer.kernels.winograd import Table, transpose_table

_CONFLICTING_STRIDE = 64  # rows at a multiple of it map to few sets of the L1 cache
_BLOCK_SIZE = 40_000  # of the encoded tiles of one matrix product, which should fit the L2 cache
_TILE_COUNT_RANGE = 24, 48  # the least for one product: more for larger weights, which it rereads
_WEIGHTS_PER_TILE = 4_096
# In units of one vector multiplication: the cost of a vector of windows or of weights. That of a
# vector of tiles is about the tile's side.
_COPY_COST, _WEIGHT_COST = 3, 24


def select_tile_size(node: Convolution, channel_count: int, batch_size: int) -> int:
    """Return the side of the output tile with the least estimated cost. 1 is a direct one."""
    height, width, filter_count = node.output_shape
    pixel_size, output_size = round_up(channel_count), round_up(filter_count)
    window_size = math.prod(node.size) * channel_count
    product_cost = window_size * output_size * (height * width + _WEIGHT_COST / batch_size)
    costs = {1: product_cost + height * width * (window_size + output_size) * _COPY_COST}
    if node.strides == (1, 1) and node.size in ((3, 3), (5, 5)) and channel_count >= LANE_COUNT / 2:
        for side in winograd.INPUT_TILE_SIZES:
            if (tile_size := side - node.size[0] + 1) > 1:
                tile_count = math.ceil(height / tile_size) * math.ceil(width / tile_size)
                costs[tile_size] = side**2 * (
                    channel_count * output_size * (tile_count + _WEIGHT_COST / batch_size)
                    + tile_count * (pixel_size + output_size) * side
                )
    return min(costs, key=costs.__getitem__)


class _PointMatrices:
    """One matrix for each point of a tile, in a buffer that is padded against cache conflicts."""

    def __init__(self, scope: Scope, side: int, row_count: int, column_count: int) -> None:
        row_stride = round_up(column_count)
        if row_stride % _CONFLICTING_STRIDE == 0:
            row_stride += CACHE_LINE_SIZE
        matrix_stride = round_up(row_count * row_stride, 2 * CACHE_LINE_SIZE) + CACHE_LINE_SIZE
        self._side = side
        self.stack = Matrices(
            Buffer(scope, side**2 * matrix_stride).start, matrix_stride, row_stride
        )

    def get_tiles(self, row_count: int = 1, column_count: int = 1, offset: int = 0) -> Tiles:
        """Return the tiles of images of `row_count` x `column_count`, one in each matrix row."""
        start, matrix_stride, row_stride, _ = self.stack
        strides = row_count * column_count * row_stride, column_count * row_stride, row_stride
        return Tiles(Maps(start + offset, *strides), self._side * matrix_stride, matrix_stride)


class ConvolutionOperation(Operation[Convolution]):
    def __init__(self, node: Convolution, context: Context) -> None:
        super().__init__(node, context)
        channel_count = context.input_shape[2]
        self.tile_size = select_tile_size(node, channel_count, context.batch_size)
        self._is_direct = self.tile_size == 1
        self._tables = (
            winograd.Tables()
            if self._is_direct
            else winograd.build_tables(self.tile_size, node.size[0])
        )
        self._side = len(self._tables.input)
        self._filter_size = round_up(node.output_shape[2])
        self._row_count, self._column_count = (
            math.ceil(size / self.tile_size) for size in node.output_shape[:2]
        )
        depth = channel_count * (math.prod(node.size) if self._is_direct else 1)
        weight_count = self._side**2 * depth * self._filter_size
        tile_count = max(
            _BLOCK_SIZE // (self._side**2 * (depth + self._filter_size)),
            int(np.clip(weight_count // _WEIGHTS_PER_TILE, *_TILE_COUNT_RANGE)),
        )
        tiles_per_image = self._row_count * self._column_count
        self.chunk_size = min(max(round(tile_count / tiles_per_image), 1), context.batch_size)
        band_count = max(round(tiles_per_image / tile_count), 1)
        self._band_height = math.ceil(self._row_count / band_count)
        self._kernel_views: list[Floats] = []

    def extend_layouts(self, input_layout: Layout, output_layout: Layout) -> tuple[Layout, Layout]:
        node = self.node
        limit = self._row_count * self.tile_size, self._column_count * self.tile_size
        tiled_node = replace(node, output_shape=(*limit, node.output_shape[2]))
        input_limit = tiled_node.get_input_limit(0), tiled_node.get_input_limit(1)
        return input_layout.extend(node.padding, input_limit), output_layout.extend((0, 0), limit)

    def add_forward_pass(
        self, builder: ProgramBuilder, inputs: Sequence[Tensor], output_layout: Layout
    ) -> Tensor:
        self._input = inputs[0] if inputs[0].has_zero_margins else builder.add_tensors(inputs)
        pixel_size = self._input.layout.pixel_size
        self._encoded_size = pixel_size * (math.prod(self.node.size) if self._is_direct else 1)
        self._depth = self._encoded_size if self._is_direct else self.context.input_shape[2]
        self._output_layout = output_layout
        output = Tensor.create(output_layout, has_zero_margins=self._is_direct)
        builder.set_chunk_size(self.chunk_size)
        weights = self._encode_kernel(builder, is_transposed=False)
        encoded, products = map(self._create_block, (self._encoded_size, self._filter_size))
        for band in self._list_bands():
            windows = self._encode_input(builder, encoded, band)
            target = self._view_as_matrix(output, band)
            sizes = self._side**2, self._count_tiles(band), self._depth, self._filter_size
            builder.launch(
                multiply_matrices, Product(windows, weights.stack, target or products.stack, *sizes)
            )
            if not target:
                arguments = self._pair_output_tiles(output, products, band)
                _transform(builder, self._tables.output, _reverse(arguments))
        return output

    def add_backward_pass(
        self, builder: ProgramBuilder, gradients: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        """Each step of the forward pass is linear, so this applies their transposes in reverse."""
        gradient = gradients[0]
        has_whole_tiles = gradient.has_zero_margins and gradient.layout == self._output_layout
        if len(gradients) > 1 or not (self._is_direct or has_whole_tiles):
            gradient = builder.add_tensors(gradients, Tensor.create(self._output_layout))
        builder.set_chunk_size(self.chunk_size)
        point_count, input_gradient = self._side**2, None
        encoded, products = map(self._create_block, (self._encoded_size, self._filter_size))
        sums = _PointMatrices(Scope.THREAD, self._side, self._encoded_size, self._filter_size)
        if self.context.needs_input_gradient:
            weights = self._encode_kernel(builder, is_transposed=True)
            input_gradient = Tensor.create(self._input.layout, has_zero_margins=False)
            if not self._view_as_windows(input_gradient, range(1)):
                builder.clear_tensor(input_gradient)
        for band in self._list_bands():
            if not (upstream := self._view_as_matrix(gradient, band)):
                upstream = products.stack
                arguments = self._pair_output_tiles(gradient, products, band)
                _transform(builder, transpose_table(self._tables.output), arguments)
            tile_count = self._count_tiles(band)
            if self.context.needs_parameter_gradients:
                windows = self._encode_input(builder, encoded, band)
                operands = windows.transpose(), upstream, sums.stack
                sizes = point_count, self._depth, tile_count, self._filter_size
                builder.launch(
                    multiply_matrices, Product(*operands, *sizes, CHUNK_INDEX + band.start)
                )
            if input_gradient:
                target = self._view_as_windows(input_gradient, band)
                operands = upstream, weights.stack, target or encoded.stack
                sizes = point_count, tile_count, self.node.output_shape[2], self._encoded_size
                builder.launch(multiply_matrices, Product(*operands, *sizes))
                if not target:
                    kernel = create_transform_kernel(
                        transpose_table(self._tables.input), accumulate=True
                    )
                    for arguments in self._pair_input_tiles(input_gradient, encoded, band):
                        builder.launch(kernel, _reverse(arguments))
        if self.context.needs_parameter_gradients:
            self._decode_kernel_gradient(builder, sums)
        return [input_gradient]

    def set_parameters(self, parameters: Sequence[Floats]) -> None:
        for view in self._kernel_views:
            view[0] = parameters[0]

    def get_parameter_gradients(self) -> list[Floats]:
        return [self._kernel_gradients.sum(0)]

    def _list_bands(self) -> list[range]:
        """Divide the rows of tiles, so that the encoded tiles of a large image fit the cache."""
        starts = range(0, self._row_count, self._band_height)
        return [range(start, min(start + self._band_height, self._row_count)) for start in starts]

    def _count_tiles(self, band: range) -> Integer:
        return ITEM_COUNT * len(band) * self._column_count

    def _create_block(self, column_count: int) -> _PointMatrices:
        tile_count = self.chunk_size * self._band_height * self._column_count
        overrun = -self.node.size[1] * self._input.layout.pixel_size % LANE_COUNT
        return _PointMatrices(Scope.THREAD, self._side, tile_count, column_count + overrun)

    def _view_as_matrix(self, tensor: Tensor, band: range) -> Matrices | None:
        """Return the pixels of `band` as a direct convolution's rows, if they are evenly spaced."""
        layout = tensor.layout
        is_contiguous = tensor.has_zero_margins and layout.is_contiguous
        if not (self._is_direct and is_contiguous and layout.pixel_size % _CONFLICTING_STRIDE):
            return None
        return Matrices(tensor.get_maps(band.start).start, 0, layout.pixel_size)

    def _view_as_windows(self, tensor: Tensor, band: range) -> Matrices | None:
        """Like `_view_as_matrix` for an input, if each of its pixels is exactly one window."""
        is_pointwise = self.node.size == self.node.strides == (1, 1)
        has_equal_size = tensor.layout.shape[:2] == self.node.output_shape[:2]
        return self._view_as_matrix(tensor, band) if is_pointwise and has_equal_size else None

    def _encode_input(
        self, builder: ProgramBuilder, encoded: _PointMatrices, band: range
    ) -> Matrices:
        if windows := self._view_as_windows(self._input, band):
            return windows
        for arguments in self._pair_input_tiles(self._input, encoded, band):
            _transform(builder, self._tables.input, arguments)
        return encoded.stack

    def _pair_input_tiles(
        self, tensor: Tensor, encoded: _PointMatrices, band: range
    ) -> Iterator[Transform]:
        """A direct convolution copies each row of its window as one pixel of many channels.

        Such a copy may overrun by part of a vector, which the next one overwrites.
        """
        node, layout = self.node, tensor.layout
        strides = node.strides[0] * self.tile_size, node.strides[1] * self.tile_size
        copy_count = node.size[0] if self._is_direct else 1
        copy_size = self._encoded_size // copy_count
        for index in range(copy_count):
            top = band.start * strides[0] - node.padding[0] + index
            corners = tensor.get_maps(top, -node.padding[1], strides)
            yield Transform(
                Tiles(corners, layout.row_size, layout.pixel_size),
                encoded.get_tiles(len(band), self._column_count, index * copy_size),
                Extent(ITEM_COUNT, len(band), self._column_count, copy_size),
            )

    def _pair_output_tiles(self, tensor: Tensor, encoded: _PointMatrices, band: range) -> Transform:
        corners = tensor.get_maps(band.start * self.tile_size, 0, (self.tile_size,) * 2)
        return Transform(
            Tiles(corners, tensor.layout.row_size, tensor.layout.pixel_size),
            encoded.get_tiles(len(band), self._column_count),
            Extent(ITEM_COUNT, len(band), self._column_count, self._filter_size),
        )

    def _allocate_kernel(
        self, builder: ProgramBuilder, scope: Scope, *, is_transposed: bool
    ) -> tuple[Tiles, Floats]:
        """Return a padded kernel as one tile for each matrix row, and a view in Keras's shape."""
        size, pixel_size = self.node.size, self._input.layout.pixel_size
        matrix_size = self._encoded_size * self._filter_size
        buffer = Buffer(scope, math.prod(size) * pixel_size * self._filter_size)
        array = builder.allocate_buffer(buffer).array
        if not is_transposed:
            view = array.reshape(-1, *size, pixel_size, self._filter_size)
        elif self._is_direct:
            view = np.moveaxis(array.reshape(-1, self._filter_size, *size, pixel_size), 1, 4)
        else:
            view = array.reshape(-1, *size, self._filter_size, pixel_size).swapaxes(3, 4)
        row_stride = self._encoded_size if is_transposed else self._filter_size
        tiles = Tiles(Maps(buffer.start, row_stride, 0, 0), size[1] * matrix_size, matrix_size)
        return tiles, view[..., : self.context.input_shape[2], : self.node.output_shape[2]]

    def _encode_kernel(self, builder: ProgramBuilder, *, is_transposed: bool) -> _PointMatrices:
        kernel, view = self._allocate_kernel(builder, Scope.PROGRAM, is_transposed=is_transposed)
        self._kernel_views.append(view)
        sizes = self._encoded_size, self._filter_size
        row_count, column_count = reversed(sizes) if is_transposed else sizes
        weights = _PointMatrices(Scope.PROGRAM, self._side, row_count, column_count)
        corners = kernel.corners._replace(start=kernel.corners.start + FIRST_ITEM * column_count)
        arguments = Transform(
            kernel._replace(corners=corners),
            weights.get_tiles(offset=FIRST_ITEM * weights.stack.row_stride),
            Extent(ITEM_COUNT, 1, 1, column_count),
        )
        builder.launch_before_phase(
            create_transform_kernel(self._tables.kernel), arguments, row_count
        )
        return weights

    def _decode_kernel_gradient(self, builder: ProgramBuilder, sums: _PointMatrices) -> None:
        tiles, self._kernel_gradients = self._allocate_kernel(
            builder, Scope.TASK, is_transposed=False
        )
        builder.launch(
            create_transform_kernel(transpose_table(self._tables.kernel)),
            Transform(sums.get_tiles(), tiles, Extent(self._depth, 1, 1, self._filter_size)),
            is_final=True,
        )


def _transform(builder: ProgramBuilder, table: Table, arguments: Transform) -> None:
    builder.launch(create_transform_kernel(table), arguments)


def _reverse(arguments: Transform) -> Transform:
    return Transform(arguments.target, arguments.source, arguments.extent)
