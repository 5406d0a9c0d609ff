"""An activation after batch normalization or a bias. Its input is recomputed, and never stored."""

from trainer.kernels.graph import Activation
from trainer.kernels.native import activations
from trainer.kernels.native.pointwise import Combination, Gate
from trainer.kernels.operations.pointwise import PointwiseOperation
from trainer.kernels.program import ProgramBuilder


class ActivationOperation(PointwiseOperation):
    node: Activation

    def _add_output_pass(self, builder: ProgramBuilder, arguments: Combination) -> None:
        operands = arguments.first, arguments.target, arguments.extent
        builder.launch(
            activations.create_activation_kernel(self.node.function_name),
            activations.ActivationPass(*operands, self._addresses.gain, self._addresses.shift),
        )

    def _add_gate_pass(self, builder: ProgramBuilder, arguments: Gate) -> None:
        gate = arguments._replace(inputs=self._inputs[0].get_maps())
        builder.launch(
            activations.create_gradient_kernel(self.node.function_name),
            activations.GradientPass(gate, self._addresses.gain, self._addresses.shift),
        )
