"""Runs a graph forward and backward, in buffers that are allocated once."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trainer.kernels import graph as graphs
from trainer.kernels.graph import Graph
from trainer.kernels.memory import Floats, Layout, Tensor
from trainer.kernels.native.vectors import LANE_COUNT
from trainer.kernels.operations import depthwise
from trainer.kernels.operations.activations import ActivationOperation
from trainer.kernels.operations.base import Context, Operation
from trainer.kernels.operations.convolution import ConvolutionOperation
from trainer.kernels.operations.pointwise import PointwiseOperation
from trainer.kernels.operations.pooling import MaxPoolOperation
from trainer.kernels.program import ProgramBuilder
from trainer.kernels.scheduler import Schedule

OPERATIONS: dict[type, type[Operation[Any]]] = {
    graphs.Activation: ActivationOperation,
    graphs.ChannelScale: depthwise.ChannelScaleOperation,
    graphs.Convolution: ConvolutionOperation,
    graphs.DepthwiseConvolution: depthwise.DepthwiseOperation,
    graphs.GlobalAveragePool: depthwise.GlobalAveragePoolOperation,
    graphs.MaxPool: MaxPoolOperation,
    graphs.Pointwise: PointwiseOperation,
}
_MAX_TASKS_PER_THREAD = 4  # more tasks balance the load better, and each has sums to add up


class Network:
    """A graph that is compiled for one batch size. One thread at a time may call it.

    Its arguments are the graph's inputs, of shape (batch, height, width, channels), and then the
    parameters of each node in order.

    Args:
        graph: What to compute.
        batch_size: The number of images, at least 1.
        needs_gradient: For each argument, whether `run_backward` returns its gradient.
        thread_count: The number of threads. The rounding of sums over the batch depends on it.
    """

    def __init__(
        self, graph: Graph, batch_size: int, needs_gradient: Sequence[bool], thread_count: int
    ) -> None:
        self._graph, self._needs_gradient = graph, needs_gradient
        input_count = len(graph.input_shapes)
        counts = map(graphs.count_parameters, graph.nodes)
        bounds = itertools.accumulate(counts, initial=input_count)
        self._parameter_slices = list(itertools.starmap(slice, itertools.pairwise(bounds)))
        self._tensor_needs_gradient = list(needs_gradient[:input_count])
        self._operations = self._create_operations(batch_size)
        max_chunk_size = max(operation.chunk_size for operation in self._operations)
        tasks_per_thread = batch_size // (2 * max_chunk_size * thread_count)
        task_count = thread_count * min(max(tasks_per_thread, 1), _MAX_TASKS_PER_THREAD)
        self._builder = ProgramBuilder(batch_size, thread_count, min(task_count, batch_size))
        self._layouts = self._select_layouts()
        self._add_forward_pass()
        forward_phase_count = len(self._builder.phases) - 1
        self._add_backward_pass()
        self._builder.allocate_remaining_buffers()
        self._forward = Schedule(self._builder.phases[:forward_phase_count], thread_count)
        self._backward = Schedule(self._builder.phases[forward_phase_count:-1], thread_count)

    def run_forward(self, arguments: Sequence[Floats]) -> list[Floats]:
        """Return the graph's outputs, and then the mean and variance of each standardized node."""
        for array, images in zip(self._input_arrays, arguments, strict=False):
            array[:] = images
        for operation, parameters in zip(self._operations, self._parameter_slices, strict=True):
            operation.set_parameters(arguments[parameters])
        self._forward.run()
        statistics = [x for operation in self._operations for x in operation.get_statistics()]
        return [array.copy() for array in self._output_arrays] + statistics

    def run_backward(self, output_gradients: Sequence[Floats]) -> list[Floats]:
        """Return the needed gradients. It may be called once after each `run_forward`."""
        for index, array in self._output_gradient_arrays.items():
            array[:] = output_gradients[index]
        self._backward.run()
        gradients = [array.copy() for array in self._input_gradient_arrays]
        for operation, parameters in zip(self._operations, self._parameter_slices, strict=True):
            if operation.context.needs_parameter_gradients:
                all_gradients = operation.get_parameter_gradients()
                gradients += itertools.compress(all_gradients, self._needs_gradient[parameters])
        return gradients

    def _create_operations(self, batch_size: int) -> list[Operation[Any]]:
        shapes, operations = self._graph.shapes, []
        for node, parameters in zip(self._graph.nodes, self._parameter_slices, strict=True):
            input_flags = [self._tensor_needs_gradient[index] for index in node.inputs]
            is_trained = any(self._needs_gradient[parameters])
            self._tensor_needs_gradient.append(is_trained or any(input_flags))
            context = Context(shapes[node.inputs[0]], batch_size, input_flags[0], is_trained)
            operations.append(OPERATIONS[type(node)](node, context))
        return operations

    def _select_layouts(self) -> list[Layout]:
        layouts = list(map(Layout.from_shape, self._graph.shapes))
        for index, (*_, channel_count) in enumerate(self._graph.input_shapes):
            # Direct convolutions can read a few channels without their padding to a vector.
            readers = [x for x in self._operations if index in x.node.inputs]
            if (
                channel_count < LANE_COUNT
                and not self._tensor_needs_gradient[index]
                and all(isinstance(x, ConvolutionOperation) and x.tile_size == 1 for x in readers)
            ):
                layouts[index] = replace(layouts[index], pixel_size=channel_count)
        for output, operation in enumerate(self._operations, len(self._graph.input_shapes)):
            first = operation.node.inputs[0]
            layouts[first], layouts[output] = operation.extend_layouts(
                layouts[first], layouts[output]
            )
        return layouts

    def _add_forward_pass(self) -> None:
        input_count = len(self._graph.input_shapes)
        tensors = list(map(Tensor.create, self._layouts[:input_count]))
        self._input_arrays = list(map(self._expose_tensor, tensors))
        for operation, layout in zip(self._operations, self._layouts[input_count:], strict=True):
            inputs = [tensors[index] for index in operation.node.inputs]
            tensors.append(operation.add_forward_pass(self._builder, inputs, layout))
        self._output_arrays = [self._expose_tensor(tensors[i]) for i in self._graph.outputs]
        self._builder.start_phase()

    def _add_backward_pass(self) -> None:
        input_count = len(self._graph.input_shapes)
        terms: list[list[Tensor]] = [[] for _ in self._layouts]
        self._output_gradient_arrays = {}
        for position, index in enumerate(self._graph.outputs):
            if self._tensor_needs_gradient[index]:
                terms[index].append(Tensor.create(self._layouts[index]))
                self._output_gradient_arrays[position] = self._expose_tensor(terms[index][-1])
        for output, operation in reversed(list(enumerate(self._operations, input_count))):
            if self._tensor_needs_gradient[output]:
                gradients = operation.add_backward_pass(self._builder, terms[output])
                for index, gradient in zip(operation.node.inputs, gradients, strict=True):
                    if gradient and self._tensor_needs_gradient[index]:
                        terms[index].append(gradient)
        self._input_gradient_arrays = [
            self._expose_tensor(self._builder.add_tensors(tensors, Tensor.create(layout)))
            for tensors, layout in zip(
                terms, map(Layout.from_shape, self._graph.input_shapes), strict=False
            )
            if tensors
        ]
        self._builder.start_phase()

    def _expose_tensor(self, tensor: Tensor) -> Floats:
        if not tensor.buffer.array.size:
            self._builder.allocate_buffer(tensor.buffer)
        return tensor.get_array()
