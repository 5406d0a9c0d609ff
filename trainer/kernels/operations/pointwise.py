"""Batch normalization or a bias, a residual sum and a ReLU, in one pass over the maps."""

import math
from collections.abc import Sequence

import numpy as np

from trainer.kernels.graph import Pointwise
from trainer.kernels.memory import Address, Buffer, Floats, Layout, Scope, Tensor
from trainer.kernels.native import pointwise
from trainer.kernels.native.compiler import Kernel
from trainer.kernels.native.pointwise import ChannelValues, Combination
from trainer.kernels.native.vectors import LANE_COUNT
from trainer.kernels.operations.base import Operation
from trainer.kernels.program import ProgramBuilder
from trainer.kernels.scheduler import CHUNK_INDEX


class PointwiseOperation(Operation[Pointwise]):
    def add_forward_pass(
        self, builder: ProgramBuilder, inputs: Sequence[Tensor], output_layout: Layout
    ) -> Tensor:
        self._inputs, self._output = inputs, Tensor.create(output_layout)
        self._allocate_buffers(builder)
        maps, extent = [tensor.get_maps() for tensor in inputs], output_layout.extent
        if self.node.epsilon is not None:
            moments = pointwise.Moments(maps[0], extent, self._sums.start, CHUNK_INDEX)
            builder.launch(pointwise.sum_moments, moments)
            self._reduce_sums(builder, pointwise.reduce_moments)
        minimum = builder.get_constants(
            0 if self.node.has_relu else -math.inf, extent.channel_count
        )
        first, second = [*maps, self._zeros][:2]
        coefficients = self._addresses.gain, self._ones.start, self._addresses.shift, minimum.start
        self._add_output_pass(
            builder,
            Combination(first, second, self._output.get_maps(), extent, *coefficients),
        )
        return self._output

    def add_backward_pass(
        self, builder: ProgramBuilder, gradients: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        node, addresses, layout = self.node, self._addresses, self._inputs[0].layout
        is_scaled = node.has_scale or node.epsilon is not None
        if len(gradients) > 2:
            gradients = [builder.add_tensors(gradients)]
        first, second, *_ = *(tensor.get_maps() for tensor in gradients), self._zeros
        mask = self._output.get_maps() if node.has_relu else self._ones
        inputs = self._inputs[0].get_maps() if is_scaled else self._zeros
        gated = Tensor.create(Layout.from_shape(layout.shape) if is_scaled else layout)
        operands = first, second, mask, inputs, gated.get_maps(), layout.extent
        self._add_gate_pass(
            builder,
            pointwise.Gate(*operands, addresses.mean, self._sums.start, CHUNK_INDEX),
        )
        if not self.context.needs_input_gradient:
            return [None, gated][: len(self._inputs)]
        if not is_scaled:
            return [gated] * len(self._inputs)
        if node.epsilon is not None:
            self._reduce_sums(builder, pointwise.reduce_gradient_sums)
        builder.release_chunk_size()
        input_gradient = Tensor.create(layout)
        maps = gated.get_maps(), inputs, input_gradient.get_maps()
        minimum = builder.get_constants(-math.inf, layout.pixel_size).start
        coefficients = addresses.gain, addresses.gradient_gain, addresses.gradient_shift, minimum
        builder.launch(pointwise.combine_maps, Combination(*maps, layout.extent, *coefficients))
        return [input_gradient, gated][: len(self._inputs)]

    def set_parameters(self, parameters: Sequence[Floats]) -> None:
        for array, parameter in zip(self._parameter_arrays, parameters, strict=True):
            array[:] = parameter

    def get_statistics(self) -> list[Floats]:
        if self.node.epsilon is None:
            return []
        return [self._values.mean.copy(), self._values.variance.copy()]

    def get_parameter_gradients(self) -> list[Floats]:
        node, channel_count = self.node, self.node.output_shape[2]
        sums = self._sums.array.sum(0).reshape(-1, pointwise.SUM_COUNT, LANE_COUNT)
        offset_gradient, scale_gradient = (sums[:, i].ravel()[:channel_count] for i in (0, 1))
        if node.epsilon is not None:
            scale_gradient = scale_gradient / np.sqrt(self._values.variance + node.epsilon)
        return [scale_gradient] * node.has_scale + [offset_gradient] * node.has_offset

    def _add_output_pass(self, builder: ProgramBuilder, arguments: Combination) -> None:
        builder.launch(pointwise.combine_maps, arguments)

    def _add_gate_pass(self, builder: ProgramBuilder, arguments: pointwise.Gate) -> None:
        builder.launch(pointwise.gate_gradient, arguments)

    def _allocate_buffers(self, builder: ProgramBuilder) -> None:
        node, size = self.node, self._output.layout.pixel_size
        self._zeros, self._ones = builder.get_constants(0, size), builder.get_constants(1, size)
        self._sums = builder.allocate_buffer(Buffer(Scope.TASK, pointwise.SUM_COUNT * size))
        row_count = len(ChannelValues._fields)
        buffer = builder.allocate_buffer(Buffer(Scope.PROGRAM, row_count * size))
        self._addresses = ChannelValues(*(buffer.start + row * size for row in range(row_count)))
        values = ChannelValues(*buffer.array.reshape(row_count, size)[:, : node.output_shape[2]])
        values.scale[:], values.gain[:], values.epsilon[:] = 1, 1, node.epsilon or 0
        scale, offset = (
            (values.gain, values.shift) if node.epsilon is None else (values.scale, values.offset)
        )
        self._values = values
        self._parameter_arrays = [scale] * node.has_scale + [offset] * node.has_offset

    def _reduce_sums(self, builder: ProgramBuilder, kernel: Kernel) -> None:
        height, width, channel_count = self.node.output_shape
        sums = Address(Buffer(Scope.PROGRAM, self._sums.array.size, array=self._sums.array), 0)
        sizes = self._sums.part_size, builder.task_count, channel_count
        builder.start_phase()
        builder.launch_before_phase(
            kernel,
            pointwise.Reduction(self._addresses, sums, *sizes, builder.batch_size * height * width),
        )
