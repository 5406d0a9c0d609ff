"""The interface between a network and the operations in it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from trainer.kernels.graph import MapShape, Node
from trainer.kernels.memory import Floats, Layout, Tensor
from trainer.kernels.program import ProgramBuilder


@dataclass(frozen=True)
class Context:
    """What an operation knows of its network."""

    input_shape: MapShape  # of the first input
    batch_size: int
    needs_input_gradient: bool  # of the first input
    needs_parameter_gradients: bool


class Operation[NodeType: Node](ABC):
    """One node of a network. It adds launches to a program, and owns its parameters' buffers."""

    chunk_size = 1
    """The number of images that it computes most efficiently at a time."""

    def __init__(self, node: NodeType, context: Context) -> None:
        self.node, self.context = node, context

    def extend_layouts(self, input_layout: Layout, output_layout: Layout) -> tuple[Layout, Layout]:
        """Return the layouts of the first input and of the output, with the margins it needs."""
        return input_layout, output_layout

    @abstractmethod
    def add_forward_pass(
        self, builder: ProgramBuilder, inputs: Sequence[Tensor], output_layout: Layout
    ) -> Tensor:
        """Add the launches that compute the output, and return it."""

    @abstractmethod
    def add_backward_pass(
        self, builder: ProgramBuilder, gradients: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        """Add the launches that compute the gradients.

        Args:
            builder: The program.
            gradients: The terms of the output's gradient, which must not be modified.

        Returns:
            The gradient of each input, or None if it is not needed.
        """

    def set_parameters(self, parameters: Sequence[Floats]) -> None:  # noqa: B027
        """Copy the parameters into the buffers, before a forward pass."""

    def get_statistics(self) -> list[Floats]:
        """Return the batch's mean and biased variance after a forward pass, if it computes them."""
        return []

    def get_parameter_gradients(self) -> list[Floats]:
        """Return the gradient of each parameter, after a backward pass."""
        return []
