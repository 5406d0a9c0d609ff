"""An ONNX graph under construction, in which every tensor has an inferred shape."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import defs, helper, numpy_helper, shape_inference

# The oldest versions that have every operator used here, so that most runtimes read the file.
_OPSET_VERSION = 17
_IR_VERSION = 8

Dimension = int | str | None
"""A static size, or else a dynamic one with or without a symbolic name."""


class DynamicShapeError(Exception):
    """A layer requires a static size along an axis that is dynamic."""


@dataclass(eq=False)
class Tensor:
    """An edge of the graph. It may be renamed until the graph is serialized.

    Attributes:
        value: The contents, if the tensor is a constant.
    """

    name: str
    shape: tuple[Dimension, ...]
    element_type: int = onnx.TensorProto.FLOAT
    value: NDArray[Any] | None = None

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def require_static(self, start: int = 0, stop: int | None = None) -> tuple[int, ...]:
        """Return `shape[start:stop]`.

        Raises:
            DynamicShapeError: One of those axes is dynamic.
        """
        sizes = self.shape[start:stop]
        if not is_static(sizes):
            raise DynamicShapeError(f"{self.name} has the dynamic shape {self.shape}")
        return tuple(size for size in sizes if isinstance(size, int))


Operand = Tensor | ArrayLike | None
"""A node's input. An array or a number becomes a constant, and None omits an optional input."""


@dataclass(eq=False)
class Node:
    """An operator call. An input of None is omitted."""

    name: str
    operator: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    attributes: dict[str, Any]

    def to_proto(self) -> onnx.NodeProto:
        """Serialize the node with the current names of its tensors."""
        inputs = [tensor.name if tensor else "" for tensor in self.inputs]
        outputs = [tensor.name for tensor in self.outputs]
        return helper.make_node(self.operator, inputs, outputs, self.name, **self.attributes)


def is_static(sizes: Iterable[Dimension]) -> bool:
    """Whether every size is known before the graph runs."""
    return all(isinstance(size, int) for size in sizes)


class Graph:
    """Collects nodes, and gives them and their tensors unique names.

    Args:
        reserved_names: Names that are never generated, because the caller assigns them.

    Attributes:
        scope: The prefix of generated names.
    """

    def __init__(self, reserved_names: Iterable[str]) -> None:
        self.scope = ""
        self.nodes: list[Node] = []
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self._used_names = set(reserved_names)

    def create_name(self, suffix: str) -> str:
        """Return an unused name in the current scope."""
        name, index = f"{self.scope}/{suffix}", 1
        while name in self._used_names:
            name, index = f"{self.scope}/{suffix}_{index}", index + 1
        self._used_names.add(name)
        return name

    def add_constant(self, value: ArrayLike, name: str = "constant") -> Tensor:
        """Add an initializer, as float32 if `value` has a floating-point type, or else as int64."""
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        return Tensor(self.create_name(name), array.shape, element_type, array)

    def add_node(
        self,
        operator: str,
        *operands: Operand,
        shape: Sequence[Dimension] | None = None,
        **attributes: Any,
    ) -> Tensor:
        """Add a node, and return its output. `shape` replaces the one that ONNX infers."""
        (output,) = self.add_multi_output_node(operator, 1, *operands, **attributes)
        if shape is not None:
            output.shape = tuple(shape)
        return output

    def add_multi_output_node(
        self, operator: str, output_count: int, *operands: Operand, **attributes: Any
    ) -> list[Tensor]:
        """Add a node, and return its outputs."""
        inputs = [
            operand if isinstance(operand, Tensor | None) else self.add_constant(operand)
            for operand in operands
        ]
        outputs = [Tensor(self.create_name(operator), ()) for _ in range(output_count)]
        node = Node(outputs[0].name, operator, inputs, outputs, attributes)
        _infer_output_types(node)
        self.nodes.append(node)
        return outputs

    def add_sizes(self, tensor: Tensor, start: int, stop: int) -> Tensor:
        """Return `tensor.shape[start:stop]` as an int64 vector, which is constant if possible."""
        if is_static(tensor.shape[start:stop]):
            return self.add_constant(tensor.require_static(start, stop), "sizes")
        return self.add_node("Gather", self.add_node("Shape", tensor), range(start, stop))

    def add_slice(self, tensor: Tensor, axis: int, start: int, stop: int) -> Tensor:
        """Return the elements from `start` to `stop` along `axis`."""
        return self.add_node("Slice", tensor, [start], [stop], [axis])

    def to_model(self, name: str) -> onnx.ModelProto:
        """Serialize the graph, with its constants as initializers."""
        model = onnx.ModelProto(
            ir_version=_IR_VERSION,
            opset_import=[helper.make_opsetid("", _OPSET_VERSION)],
            producer_name="demitasse",
        )
        model.graph.name = name
        model.graph.node.extend(node.to_proto() for node in self.nodes)
        model.graph.input.extend(map(_describe_tensor, self.inputs))
        model.graph.output.extend(map(_describe_tensor, self.outputs))
        for tensor, value in self._get_constants().items():
            # Filling the message in place avoids a copy of the weights.
            initializer = model.graph.initializer.add(
                name=tensor.name, dims=value.shape, data_type=tensor.element_type
            )
            initializer.raw_data = np.ascontiguousarray(value).tobytes()
        return model

    def count_constant_bytes(self) -> int:
        """Return the total size of the initializers."""
        return sum(value.nbytes for value in self._get_constants().values())

    def _get_constants(self) -> dict[Tensor, NDArray[Any]]:
        inputs = (tensor for node in self.nodes for tensor in node.inputs if tensor)
        return {tensor: tensor.value for tensor in inputs if tensor.value is not None}


def _describe_tensor(tensor: Tensor) -> onnx.ValueInfoProto:
    shape = [
        f"{tensor.name}_dim{axis}" if size is None else size
        for axis, size in enumerate(tensor.shape)
    ]
    return helper.make_tensor_value_info(tensor.name, tensor.element_type, shape)


def _infer_output_types(node: Node) -> None:
    inputs = [tensor for tensor in node.inputs if tensor]
    types = shape_inference.infer_node_outputs(
        defs.get_schema(node.operator, _OPSET_VERSION),
        node.to_proto(),
        {x.name: helper.make_tensor_type_proto(x.element_type, x.shape) for x in inputs},
        # Sizes, axes and scales are short vectors. Weights do not affect a shape.
        {
            x.name: numpy_helper.from_array(x.value)
            for x in inputs
            if x.value is not None and x.rank <= 1
        },
        opset_imports=[helper.make_opsetid("", _OPSET_VERSION)],
    )
    for output in node.outputs:
        tensor_type = types[output.name].tensor_type
        output.element_type = tensor_type.elem_type
        output.shape = tuple(
            size.dim_value if size.HasField("dim_value") else size.dim_param or None
            for size in tensor_type.shape.dim
        )
