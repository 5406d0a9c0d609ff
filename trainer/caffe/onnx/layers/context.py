"""The argument of a layer's translation function: its settings, its bottoms and its weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from trainer.caffe.onnx.graph import Graph, Tensor
from trainer.caffe.proto.net_pb2 import Layer
from trainer.caffe.proto.weights import Blobs


@dataclass(frozen=True)
class LayerContext:
    """Everything that is needed to translate one layer.

    Attributes:
        weights: The blobs of every layer, by layer name.
        fused_scale: The Scale layer that a BatchNorm layer also computes.
    """

    graph: Graph
    layer: Layer
    bottoms: list[Tensor]
    weights: Blobs
    fused_scale: Layer | None

    @property
    def bottom(self) -> Tensor:
        """The first bottom."""
        return self.bottoms[0]

    @property
    def blobs(self) -> Sequence[NDArray[Any]]:
        """The layer's own weights, in Caffe's layout."""
        return self.weights.get(self.layer.name, ())

    def add_weights(self, *names: str) -> list[Tensor]:
        """Add the layer's blobs as constants. `names` may include optional blobs that it lacks."""
        return [
            self.graph.add_constant(blob, name)
            for blob, name in zip(self.blobs, names, strict=False)
        ]


LayerTranslator = Callable[[LayerContext], Tensor | list[Tensor]]
"""Adds a layer's nodes to the graph, and returns its top or tops."""


def add_affine(graph: Graph, x: Tensor, scale: float, shift: float = 0) -> Tensor:
    """Return `scale * x + shift`, without the nodes that would have no effect."""
    x = x if scale == 1 else graph.add_node("Mul", x, float(scale))
    return graph.add_node("Add", x, float(shift)) if shift else x


def align_operand(graph: Graph, operand: Tensor, axis: int, target: Tensor) -> Tensor:
    """Append axes of size 1 to `operand`, so that it broadcasts against `target` from `axis`."""
    new_axis_count = target.rank - axis - operand.rank
    if not operand.rank or not new_axis_count:
        return operand
    if operand.value is None:
        return graph.add_node("Unsqueeze", operand, range(operand.rank, target.rank - axis))
    value = operand.value.reshape(operand.value.shape + (1,) * new_axis_count)
    return Tensor(operand.name, value.shape, operand.element_type, value)
