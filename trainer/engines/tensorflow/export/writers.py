"""Writers for the export formats that need TensorFlow.

Each takes a model with one input, the output path and the metadata to embed. It returns a function
that runs the written file on a batch of images, and raises NotImplementedError for an operation
that the format lacks.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from numpy.typing import NDArray

from trainer.compat.tensorflow import freeze_graph_def, list_unsupported_litert_ops
from trainer.engines.keras_import import suppress_native_stderr
from trainer.engines.litert import append_metadata
from trainer.engines.onnx_runtime import OnnxRunner
from trainer.engines.tensorflow.export.lowerings import ONNX_LOWERINGS
from trainer.engines.tensorflow.export.tracing import create_serving_function, trace_model
from trainer.engines.tensorflow.litert_conversion import convert_to_litert
from trainer.engines.tensorflow.rewrites.rewriter import rewrite_model
from trainer.models.output_names import get_named_outputs
from trainer.runs.directory import METADATA_FILENAME

ExportRunner = Callable[[NDArray[Any]], Mapping[str, Any]]


def _list_output_names(model: keras.Model) -> list[str]:
    """The names are in the order in which TensorFlow flattens a dict."""
    return sorted(get_named_outputs(model.output))


def _reject_unsupported_ops(op_types: list[str]) -> None:
    if names := ", ".join(sorted(set(op_types))):
        raise NotImplementedError(
            f"the format has no equivalent of TensorFlow's {names}; use --format savedmodel"
        )


def write_saved_model(model: keras.Model, path: Path, metadata: dict[str, Any]) -> ExportRunner:
    """Write a SavedModel directory, with `metadata` in `assets.extra`."""
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    module.serve = create_serving_function(rewrite_model(model, ["groups"]))
    tf.saved_model.save(module, str(path), module.serve)
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / METADATA_FILENAME).write_text(json.dumps(metadata))
    loaded_module = tf.saved_model.load(str(path))
    return lambda images: loaded_module.signatures["serving_default"](images=images)


def write_onnx(model: keras.Model, path: Path, metadata: dict[str, Any]) -> ExportRunner:
    """Write an ONNX file, with `metadata` as JSON values in its properties."""
    from onnx import defs

    from trainer.compat.tf2onnx import convert_graph_def

    function, output_names = trace_model(model, ONNX_LOWERINGS), _list_output_names(model)
    inputs = {function.inputs[0].name: "images"}
    outputs = dict(zip((tensor.name for tensor in function.outputs), output_names, strict=True))
    with suppress_native_stderr():
        onnx_model = convert_graph_def(freeze_graph_def(function), model.name, inputs, outputs)
    _reject_unsupported_ops(
        [node.op_type for node in onnx_model.graph.node if not defs.has(node.op_type, node.domain)]
    )
    for key, value in metadata.items():
        onnx_model.metadata_props.add(key=key, value=json.dumps(value))
    path.write_bytes(content := onnx_model.SerializeToString())
    return OnnxRunner(content).compute_outputs


def write_litert(model: keras.Model, path: Path, metadata: dict[str, Any]) -> ExportRunner:
    """Write a LiteRT file that uses only built-in operations, with `metadata` appended."""
    from ai_edge_litert.interpreter import Interpreter

    try:
        content = convert_to_litert(model)
    except Exception as error:
        _reject_unsupported_ops(list_unsupported_litert_ops(error))
        raise
    path.write_bytes(content)
    append_metadata(path, metadata)

    def run_interpreter(images: NDArray[Any]) -> Mapping[str, Any]:
        with suppress_native_stderr():
            return dict(Interpreter(str(path)).get_signature_runner()(images=images))

    return run_interpreter
