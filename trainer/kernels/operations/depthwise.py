"""Operations that keep the channels apart: depthwise convolution, and squeeze-and-excitation."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from trainer.kernels.graph import ChannelScale, DepthwiseConvolution, GlobalAveragePool, Pair
from trainer.kernels.memory import Buffer, Floats, Layout, Scope, Tensor
from trainer.kernels.native.depthwise import Correlation, WindowAxis, correlate_channels
from trainer.kernels.native.vectors import Extent, Maps
from trainer.kernels.operations.base import Operation
from trainer.kernels.program import ProgramBuilder
from trainer.kernels.scheduler import CHUNK_INDEX, ITEM_COUNT

_BAND_SIZE = 12_000  # of the input rows that a kernel's gradient rereads, to keep them cached


class DepthwiseOperation(Operation[DepthwiseConvolution]):
    def add_forward_pass(
        self, builder: ProgramBuilder, inputs: Sequence[Tensor], output_layout: Layout
    ) -> Tensor:
        node, self._input, output = self.node, inputs[0], Tensor.create(output_layout)
        self._kernel, self._kernel_view = self._allocate_kernel(builder, Scope.PROGRAM)
        input_size = self.context.input_shape[:2]
        rows, columns = map(
            WindowAxis, input_size, node.size, node.strides, node.padding, strict=True
        )
        maps = self._input.get_maps(), self._kernel, output.get_maps()
        builder.launch(correlate_channels, Correlation(*maps, output_layout.extent, rows, columns))
        return output

    def add_backward_pass(
        self, builder: ProgramBuilder, gradients: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        gradient = _sum_terms(builder, gradients)
        if self.context.needs_parameter_gradients:
            self._add_kernel_gradient(builder, gradient)
        if not self.context.needs_input_gradient:
            return [None]
        return [self._add_input_gradient(builder, gradient)]

    def set_parameters(self, parameters: Sequence[Floats]) -> None:
        self._kernel_view[0] = parameters[0]

    def get_parameter_gradients(self) -> list[Floats]:
        return [self._kernel_gradients.sum(0)]

    def _allocate_kernel(self, builder: ProgramBuilder, scope: Scope) -> tuple[Maps, Floats]:
        """Return a padded kernel as maps, and as a view of each part in Keras's shape."""
        size, pixel_size = self.node.size, self._input.layout.pixel_size
        buffer = builder.allocate_buffer(Buffer(scope, math.prod(size) * pixel_size))
        view = buffer.array.reshape(-1, *size, pixel_size, 1)[..., : self.node.output_shape[2], :]
        return Maps(buffer.start, 0, size[1] * pixel_size, pixel_size), view

    def _add_kernel_gradient(self, builder: ProgramBuilder, gradient: Tensor) -> None:
        """Correlate the input with the output's gradient, dilated by the strides."""
        node, (input_height, input_width, _) = self.node, self.context.input_shape
        height, width, channel_count = node.output_shape
        sums, self._kernel_gradients = self._allocate_kernel(builder, Scope.TASK)
        extent = Extent(ITEM_COUNT, *node.size, channel_count)
        columns = WindowAxis(input_width, width, 1, node.padding[1], node.strides[1])
        band_height = max(_BAND_SIZE // (node.strides[0] * self._input.layout.row_size), 1)
        for top in range(0, height, band_height):
            padding = node.padding[0] - top * node.strides[0]
            row_count = min(band_height, height - top)
            rows = WindowAxis(input_height, row_count, 1, padding, node.strides[0])
            maps = self._input.get_maps(), gradient.get_maps(top), sums
            builder.launch(
                correlate_channels, Correlation(*maps, extent, rows, columns, CHUNK_INDEX + top)
            )

    def _add_input_gradient(self, builder: ProgramBuilder, gradient: Tensor) -> Tensor:
        """Pixels with equal remainders by the strides share one reversed subset of the kernel."""
        node, kernel, target = self.node, self._kernel, Tensor.create(self._input.layout)
        for remainders in itertools.product(*map(range, node.strides)):
            window_offset, sizes, axes = 0, [], []
            for axis, kernel_stride in enumerate((kernel.row_stride, kernel.column_stride)):
                stride, shifted = node.strides[axis], remainders[axis] + node.padding[axis]
                taps = range(shifted % stride, node.size[axis], stride)
                last_tap = taps.start + (len(taps) - 1) * stride
                window_offset += last_tap * kernel_stride
                sizes.append(len(range(remainders[axis], self.context.input_shape[axis], stride)))
                padding = (last_tap - shifted) // stride
                axes.append(WindowAxis(node.output_shape[axis], len(taps), 1, padding))
            window = Maps(
                kernel.start + window_offset,
                0,
                -node.strides[0] * kernel.row_stride,
                -node.strides[1] * kernel.column_stride,
            )
            maps = (
                gradient.get_maps(),
                window,
                target.get_maps(remainders[0], remainders[1], node.strides),
            )
            extent = Extent(ITEM_COUNT, sizes[0], sizes[1], node.output_shape[2])
            builder.launch(correlate_channels, Correlation(*maps, extent, *axes))
        return target


@dataclass(frozen=True)
class _BroadcastTensor(Tensor):
    """A read-only tensor in which every pixel of an image is that image's one `pixel`."""

    pixel: Tensor

    @property
    def has_zero_margins(self) -> bool:
        return False

    def get_maps(self, row: int = 0, column: int = 0, strides: Pair = (1, 1)) -> Maps:
        return self.pixel.get_maps(strides=(0, 0))


class GlobalAveragePoolOperation(Operation[GlobalAveragePool]):
    def add_forward_pass(
        self, builder: ProgramBuilder, inputs: Sequence[Tensor], output_layout: Layout
    ) -> Tensor:
        self._input_layout, (height, width, channel_count) = (
            inputs[0].layout,
            inputs[0].layout.shape,
        )
        self._weights = builder.get_constants(1 / (height * width), channel_count)
        return _sum_products(builder, inputs[0], self._weights, output_layout)

    def add_backward_pass(
        self, builder: ProgramBuilder, gradients: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        gradient = _sum_terms(builder, gradients)
        pixel = _scale_channels(builder, gradient, self._weights, gradient.layout)
        return [_BroadcastTensor(self._input_layout, pixel.buffer, pixel)]


class ChannelScaleOperation(Operation[ChannelScale]):
    def add_forward_pass(
        self, builder: ProgramBuilder, inputs: Sequence[Tensor], output_layout: Layout
    ) -> Tensor:
        self._images, self._factors = inputs
        return _scale_channels(builder, self._images, self._factors.get_maps(), output_layout)

    def add_backward_pass(
        self, builder: ProgramBuilder, gradients: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        images, factors, gradient = self._images, self._factors, _sum_terms(builder, gradients)
        factor_gradient = _sum_products(builder, gradient, images.get_maps(), factors.layout)
        if not self.context.needs_input_gradient:
            return [None, factor_gradient]
        return [
            _scale_channels(builder, gradient, factors.get_maps(), images.layout),
            factor_gradient,
        ]


def _sum_terms(builder: ProgramBuilder, terms: Sequence[Tensor]) -> Tensor:
    return terms[0] if len(terms) == 1 else builder.add_tensors(terms)


def _scale_channels(
    builder: ProgramBuilder, source: Tensor, factors: Maps, layout: Layout
) -> Tensor:
    """Launch the product of each pixel of `source` with the first pixel of `factors`."""
    target, axes = Tensor.create(layout), (WindowAxis(size, 1) for size in layout.shape[:2])
    maps = source.get_maps(), factors, target.get_maps()
    builder.launch(correlate_channels, Correlation(*maps, layout.extent, *axes))
    return target


def _sum_products(builder: ProgramBuilder, source: Tensor, weights: Maps, layout: Layout) -> Tensor:
    """Launch the sum of `source * weights` over each image's pixels."""
    target = Tensor.create(layout)
    axes = (WindowAxis(size, size) for size in source.layout.shape[:2])
    maps = source.get_maps(), weights, target.get_maps()
    builder.launch(correlate_channels, Correlation(*maps, layout.extent, *axes))
    return target
