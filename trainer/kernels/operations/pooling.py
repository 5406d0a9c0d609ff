"""Max-pooling. It saves the position of each maximum, so its input need not be kept."""

from collections.abc import Sequence

from trainer.kernels.graph import MaxPool
from trainer.kernels.memory import Layout, Tensor
from trainer.kernels.native import pooling
from trainer.kernels.operations.base import Context, Operation
from trainer.kernels.program import ProgramBuilder


class MaxPoolOperation(Operation[MaxPool]):
    def __init__(self, node: MaxPool, context: Context) -> None:
        super().__init__(node, context)
        excesses = [node.get_input_limit(axis) - context.input_shape[axis] for axis in (0, 1)]
        self._is_padded = max(*node.padding, *excesses) > 0
        self._is_partition = node.size == node.strides and not any((*node.padding, *excesses))

    def add_forward_pass(
        self, builder: ProgramBuilder, inputs: Sequence[Tensor], output_layout: Layout
    ) -> Tensor:
        self._input_layout = inputs[0].layout
        self._indices = Tensor.create(Layout.from_shape(output_layout.shape))
        output = Tensor.create(output_layout)
        kernel = pooling.create_pooling_kernel(self.node.size, is_padded=self._is_padded)
        builder.launch(kernel, self._create_arguments(inputs[0], output))
        return output

    def add_backward_pass(
        self, builder: ProgramBuilder, gradients: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        gradient = gradients[0] if len(gradients) == 1 else builder.add_tensors(gradients)
        builder.release_chunk_size()  # so that the smaller tensor passes from phase to phase
        input_gradient = Tensor.create(self._input_layout)
        if not self._is_partition:
            builder.clear_tensor(input_gradient)
        kernel = pooling.create_routing_kernel(
            self.node.size, is_padded=self._is_padded, accumulate=not self._is_partition
        )
        builder.launch(kernel, self._create_arguments(input_gradient, gradient))
        return [input_gradient]

    def _create_arguments(self, inputs: Tensor, outputs: Tensor) -> pooling.Pooling:
        rows, columns = (
            pooling.Axis(self.node.strides[axis], self.node.padding[axis], size - 1)
            for axis, size in enumerate(inputs.layout.shape[:2])
        )
        maps = inputs.get_maps(), outputs.get_maps(), self._indices.get_maps()
        return pooling.Pooling(*maps, outputs.layout.extent, rows, columns)
