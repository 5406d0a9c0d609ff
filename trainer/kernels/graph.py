"""Describes a network for the kernels. Importing it does not load Numba."""

from dataclasses import dataclass

Pair = tuple[int, int]
MapShape = tuple[int, int, int]
"""Height, width and channels."""


@dataclass(frozen=True, kw_only=True)
class Node:
    """An operation. Tensors are numbered: first the graph's inputs, then each node's output."""

    inputs: tuple[int, ...]
    output_shape: MapShape


@dataclass(frozen=True, kw_only=True)
class Window(Node):
    """Slides a window over its one input.

    `padding` is above and to the left. `output_shape` determines that on the other sides.
    """

    size: Pair
    strides: Pair = (1, 1)
    padding: Pair = (0, 0)

    def get_input_limit(self, axis: int) -> int:
        """Return the index after the last row (`axis` 0) or column (1) that a window covers."""
        last_start = (self.output_shape[axis] - 1) * self.strides[axis] - self.padding[axis]
        return last_start + self.size[axis]


@dataclass(frozen=True, kw_only=True)
class Convolution(Window):
    """Its parameter is the kernel, of shape (height, width, channels, filters)."""


@dataclass(frozen=True, kw_only=True)
class DepthwiseConvolution(Window):
    """Its parameter is the kernel, of shape (height, width, channels, 1)."""


@dataclass(frozen=True, kw_only=True)
class GlobalAveragePool(Node):
    """Its output has one pixel."""


@dataclass(frozen=True, kw_only=True)
class ChannelScale(Node):
    """Multiplies each pixel of `inputs[0]` by the one pixel of `inputs[1]`."""


@dataclass(frozen=True, kw_only=True)
class MaxPool(Window):
    """The gradient goes to the first maximum of each window."""


@dataclass(frozen=True, kw_only=True)
class Pointwise(Node):
    """Computes `scale * inputs[0] + offset + inputs[1]` and then a ReLU. Each part is optional.

    Its parameters are `scale` and `offset`, if it has them, with one value for each channel. With
    an `epsilon`, `inputs[0]` is first standardized by the batch's mean and variance.
    """

    has_scale: bool = False
    has_offset: bool = False
    epsilon: float | None = None
    has_relu: bool = False


@dataclass(frozen=True, kw_only=True)
class Activation(Pointwise):
    """Has one input, and applies a function of `native.activations` in place of the ReLU."""

    function_name: str


@dataclass(frozen=True)
class Graph:
    """Nodes in topological order, and the indices of the tensors that are returned."""

    input_shapes: tuple[MapShape, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    @property
    def shapes(self) -> list[MapShape]:
        """The shape of each tensor."""
        return [*self.input_shapes, *(node.output_shape for node in self.nodes)]


def count_parameters(node: Node) -> int:
    """Return the number of parameter arrays that `node` takes."""
    if isinstance(node, Pointwise):
        return node.has_scale + node.has_offset
    return int(isinstance(node, Convolution | DepthwiseConvolution))
