"""The interface between the search for an accurate int8 model and a runtime's own quantizer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Ranges = Mapping[str, tuple[float, float]]
"""The lowest and the highest value that each activation tensor represents, by name."""


@dataclass(frozen=True)
class Node:
    """An operation with a float output.

    Attributes:
        name: Unique in its model.
        inputs: The names of the float activation tensors that it reads.
        outputs: The same for those that it writes.
        kernel_bytes: The size of the weights of a convolution or a dense layer, and otherwise 0.
    """

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    kernel_bytes: int


class Plan(NamedTuple):
    """What to keep in float.

    Attributes:
        float_nodes: The names of the nodes that compute in float.
        max_float_kernel_bytes: Any larger kernel of theirs is still stored in int8.
    """

    float_nodes: frozenset[str]
    max_float_kernel_bytes: int


class Quantizer(Protocol):
    """A float model that can be quantized many times.

    Attributes:
        nodes: In topological order.
    """

    nodes: list[Node]

    def compute_activations(self, image: NDArray[Any]) -> Mapping[str, NDArray[Any]]:
        """Return each tensor of `nodes` for one H, W, C image, with its channel axis last."""

    def write_model(self, ranges: Ranges, plan: Plan) -> None:
        """Replace the model's file with one that is int8 except as `plan` says."""


def quantize_kernel(
    kernel: NDArray[Any], axis: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return symmetric int8 weights, and the scale of each output channel along `axis`.

    The runtimes' quantizers do this only for a node that also computes in int8.
    """
    other_axes = tuple(set(range(kernel.ndim)) - {axis % kernel.ndim})
    scales = (np.abs(kernel).max(other_axes, keepdims=True) / 127).astype(np.float32)
    scales[scales < np.finfo(np.float32).tiny] = 1
    return np.round(kernel / scales).astype(np.int8), scales.ravel()
