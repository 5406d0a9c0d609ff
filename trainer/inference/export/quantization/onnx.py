"""Quantizes an ONNX file with ONNX Runtime's quantizer, to QuantizeLinear and DequantizeLinear."""

import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.calibrate import TensorsData, save_tensors_data

from trainer.engines.keras_import import suppress_native_stderr
from trainer.engines.onnx_runtime import OnnxRunner
from trainer.inference.export.quantization.base import Node, Plan, Ranges, quantize_kernel

# The output channel axis of each operator's kernel, which is its second input.
_KERNEL_AXES = {"Conv": 0, "ConvTranspose": 1, "Gemm": 1, "MatMul": -1}


class OnnxQuantizer:
    """Implements `Quantizer` for the file at `path`, which is in a temporary directory."""

    def __init__(self, path: Path) -> None:
        self._path, self._float_path = path, path.with_name(f"{path.name}.float.onnx")
        path.rename(self._float_path)
        model = onnx.shape_inference.infer_shapes(onnx.load(self._float_path))
        graph = model.graph
        weight_sizes = {weight.name: 4 * math.prod(weight.dims) for weight in graph.initializer}
        activations = {
            tensor.name: tensor
            for tensor in (*graph.input, *graph.value_info, *graph.output)
            if tensor.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
            and tensor.name not in weight_sizes
        }

        def select_activations(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(name for name in names if name in activations)

        self.nodes = [
            Node(
                node.name,
                select_activations(node.input),
                select_activations(node.output),
                weight_sizes.get(node.input[1], 0) if node.op_type in _KERNEL_AXES else 0,
            )
            for node in graph.node
            if select_activations(node.output)
        ]
        # ONNX Runtime rejects, or crashes in, int8 operations between a transformer's dense layers.
        has_attention = any(
            node.op_type == "MatMul" and len(select_activations(node.input)) == 2
            for node in graph.node
        )
        self._unquantized_nodes = {
            x.name for x in self.nodes if has_attention and not x.kernel_bytes
        }
        output_names = {tensor.name for tensor in graph.output}
        graph.output.extend(x for name, x in activations.items() if name not in output_names)
        self._activation_runner = OnnxRunner(model.SerializeToString())

    def compute_activations(self, image: NDArray[Any]) -> dict[str, NDArray[Any]]:
        activations = self._activation_runner.compute_outputs(image[None])
        # Nearly every tensor with four axes is N, C, H, W. The others only rank less precisely.
        return {
            name: np.moveaxis(x, 1, -1) if x.ndim == 4 else x for name, x in activations.items()
        }

    def write_model(self, ranges: Ranges, plan: Plan) -> None:
        ranges_path = self._path.with_name(f"{self._path.name}.ranges.json")
        arrays = {name: tuple(np.array([x], np.float32) for x in ranges[name]) for name in ranges}
        save_tensors_data(TensorsData(quantization.CalibrationMethod.MinMax, arrays), ranges_path)
        with _discard_root_logger_output(), suppress_native_stderr():
            quantization.quantize_static(
                self._float_path,
                self._path,
                per_channel=True,
                nodes_to_exclude=sorted(plan.float_nodes | self._unquantized_nodes),
                calibration_cache_path=ranges_path,
            )
        model = onnx.load(self._path)
        _store_kernels_in_int8(model.graph, plan.max_float_kernel_bytes)
        self._path.write_bytes(model.SerializeToString())


def _store_kernels_in_int8(graph: Any, max_float_bytes: int) -> None:
    """Compute each larger float kernel with a DequantizeLinear node."""
    weights = {weight.name: weight for weight in graph.initializer}
    for node in [node for node in graph.node if node.op_type in _KERNEL_AXES]:
        weight = weights.pop(node.input[1], None)
        if weight is None or weight.data_type != onnx.TensorProto.FLOAT:
            continue
        if (kernel := numpy_helper.to_array(weight)).nbytes > max_float_bytes:
            is_transposed = any(item.name == "transB" and item.i for item in node.attribute)
            axis = (0 if is_transposed else _KERNEL_AXES[node.op_type]) % kernel.ndim
            values, scales = quantize_kernel(kernel, axis)
            name = weight.name
            inputs = [f"{name}_int8", f"{name}_int8_scale"]
            weight.CopyFrom(numpy_helper.from_array(values, inputs[0]))
            graph.initializer.append(numpy_helper.from_array(scales, inputs[1]))
            graph.node.insert(0, helper.make_node("DequantizeLinear", inputs, [name], axis=axis))


@contextmanager
def _discard_root_logger_output() -> Iterator[None]:
    """The quantizer logs to the root logger, which would then print to stderr for good."""
    handlers, logging.root.handlers = logging.root.handlers, [logging.NullHandler()]
    try:
        yield
    finally:
        logging.root.handlers = handlers
