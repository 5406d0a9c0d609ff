"""Quantizes a LiteRT file with the quantizer of TensorFlow's converter."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools.flatbuffer_utils import convert_object_to_bytearray
from numpy.typing import NDArray

from trainer.compat.tensorflow import quantize_litert_model
from trainer.engines.keras_import import suppress_native_stderr
from trainer.engines.litert import append_metadata, read_metadata
from trainer.inference.export.quantization.base import Node, Plan, Ranges, quantize_kernel
from trainer.utils import hardware

# The output channel axis of each operator's kernel, which is its second input.
_KERNEL_AXES = {
    schema.BuiltinOperator.BATCH_MATMUL: -1,
    schema.BuiltinOperator.CONV_2D: 0,
    schema.BuiltinOperator.DEPTHWISE_CONV_2D: 3,
    schema.BuiltinOperator.FULLY_CONNECTED: 0,
    schema.BuiltinOperator.TRANSPOSE_CONV: 0,
}
_PER_CHANNEL_DEQUANTIZE_VERSION = 5


class LiteRtQuantizer:
    """Implements `Quantizer` for the file at `path`. A node has the name of its first output."""

    def __init__(self, path: Path) -> None:
        self._path, content = path, path.read_bytes()
        self._metadata = read_metadata(content)
        self._model = schema.ModelT.InitFromPackedBuf(content, 0)
        self._graph = graph = self._model.subgraphs[0]
        computed = [index for operator in graph.operators for index in operator.outputs]
        self._names = {
            int(index): f"tensor{index}"
            for index in (*graph.inputs, *computed)
            if graph.tensors[index].type == schema.TensorType.FLOAT32
        }
        # The converter joins the names of fused operations with semicolons, and the quantizer
        # cannot match those. The signature has its own names.
        for index in self._names.keys() - set(graph.inputs):
            graph.tensors[index].name = self._names[index].encode()
        self.nodes = [
            self._create_node(operator)
            for operator in graph.operators
            if self._get_names(operator.outputs)
        ]
        self._interpreter = self._create_activation_interpreter()

    def compute_activations(self, image: NDArray[Any]) -> dict[str, NDArray[Any]]:
        self._interpreter.set_tensor(int(self._graph.inputs[0]), image[None].copy())
        self._interpreter.invoke()
        return {name: self._interpreter.get_tensor(index) for index, name in self._names.items()}

    def write_model(self, ranges: Ranges, plan: Plan) -> None:
        for index, name in self._names.items():
            parameters = self._graph.tensors[index].quantization = schema.QuantizationParametersT()
            parameters.min, parameters.max = ([value] for value in ranges[name])
        with suppress_native_stderr():
            content = quantize_litert_model(_serialize(self._model), sorted(plan.float_nodes))
        self._path.write_bytes(_store_kernels_in_int8(content, plan.max_float_kernel_bytes))
        append_metadata(self._path, self._metadata)

    def _get_names(self, indices: Iterable[int]) -> tuple[str, ...]:
        return tuple(self._names[index] for index in indices if index in self._names)

    def _create_node(self, operator: Any) -> Node:
        kernel_bytes = _count_kernel_bytes(self._model, operator)
        outputs = self._get_names(operator.outputs)
        return Node(outputs[0], self._get_names(operator.inputs), outputs, kernel_bytes)

    def _create_activation_interpreter(self) -> Any:
        """With every tensor as an output it runs on XNNPACK, unlike the converter's calibrator."""
        outputs, self._graph.outputs = self._graph.outputs, list(self._names)
        content = _serialize(self._model)
        self._graph.outputs = outputs
        with suppress_native_stderr():
            thread_count = hardware.count_physical_cores()
            interpreter = Interpreter(model_content=content, num_threads=thread_count)
            interpreter.allocate_tensors()
        return interpreter


def _serialize(model: Any) -> bytes:
    return bytes(convert_object_to_bytearray(model))


def _get_kernel_axis(model: Any, operator: Any) -> int | None:
    return _KERNEL_AXES.get(model.operatorCodes[operator.opcodeIndex].builtinCode)


def _count_kernel_bytes(model: Any, operator: Any) -> int:
    """Return the size of the operator's constant float kernel, or 0 if it has none."""
    if _get_kernel_axis(model, operator) is None:
        return 0
    tensor = model.subgraphs[0].tensors[operator.inputs[1]]
    data = model.buffers[tensor.buffer].data
    return 0 if data is None or tensor.type != schema.TensorType.FLOAT32 else len(data)


def _store_kernels_in_int8(content: bytes, max_float_bytes: int) -> bytes:
    """Compute each larger float kernel with a DEQUANTIZE operator, which XNNPACK runs only once."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph, operators, sources = model.subgraphs[0], [], dict[int, int]()
    for operator in graph.operators:
        if _count_kernel_bytes(model, operator) > max_float_bytes:
            tensor = graph.tensors[operator.inputs[1]]
            if tensor.buffer not in sources:
                sources[tensor.buffer] = _add_int8_kernel(model, operator)
            dequantize = schema.OperatorT()
            dequantize.opcodeIndex = len(model.operatorCodes)
            dequantize.inputs, dequantize.outputs = [sources[tensor.buffer]], [operator.inputs[1]]
            operators.append(dequantize)
            tensor.buffer = 0  # the empty buffer
    if not operators:
        return content
    graph.operators = [*operators, *graph.operators]
    code = schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.DEQUANTIZE
    code.version = _PER_CHANNEL_DEQUANTIZE_VERSION
    model.operatorCodes.append(code)
    used_buffers = {tensor.buffer for subgraph in model.subgraphs for tensor in subgraph.tensors}
    for index in sources.keys() - used_buffers:
        model.buffers[index].data = None
    return _serialize(model)


def _add_int8_kernel(model: Any, operator: Any) -> int:
    """Add a quantized copy of the operator's kernel, and return the index of that tensor."""
    tensors = model.subgraphs[0].tensors
    float_tensor = tensors[operator.inputs[1]]
    kernel = np.frombuffer(model.buffers[float_tensor.buffer].data, "<f4")
    axis = (_get_kernel_axis(model, operator) or 0) % len(float_tensor.shape)
    values, scales = quantize_kernel(kernel.reshape(float_tensor.shape), axis)
    tensor, buffer, parameters = (
        schema.TensorT(),
        schema.BufferT(),
        schema.QuantizationParametersT(),
    )
    buffer.data = values.ravel().view(np.uint8)
    parameters.scale, parameters.zeroPoint = scales, np.zeros(len(scales), np.int64)
    parameters.quantizedDimension = axis
    tensor.name, tensor.shape = f"kernel{len(tensors)}", float_tensor.shape
    tensor.type, tensor.quantization = schema.TensorType.INT8, parameters
    tensor.buffer = len(model.buffers)
    model.buffers.append(buffer)
    tensors.append(tensor)
    return len(tensors) - 1
