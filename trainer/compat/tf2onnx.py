"""Private parts of tf2onnx."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

import tensorflow as tf
from tf2onnx import constants, convert, graph, tf_loader


def convert_graph_def(
    graph_def: Any, name: str, inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> Any:
    """Like `tf2onnx.convert.from_graph_def`, but without copying the weights in each pass.

    Args:
        graph_def: A graph without variables.
        name: The name of the ONNX graph.
        inputs: The new name of each input tensor.
        outputs: The new name of each output tensor.

    Returns:
        The ONNX model.
    """
    with tf.device("/cpu:0"), tf.Graph().as_default():
        optimized_graph_def = tf_loader.tf_optimize(list(inputs), list(outputs), graph_def)

    def convert_graph() -> Any:
        return convert._convert_common(
            optimized_graph_def,
            name=name,
            continue_on_error=True,
            input_names=list(inputs),
            output_names=list(outputs),
            tensors_to_rename={**inputs, **outputs},
        )[0]

    with _skip_constant_updates():
        # To skip an optimizer that fails, tf2onnx copies the graph before each one.
        with suppress(Exception), patch.dict(os.environ, {constants.ENV_TF2ONNX_CATCH_ERRORS: ""}):
            return convert_graph()
        return convert_graph()


@contextmanager
def _skip_constant_updates() -> Iterator[None]:
    """Each update copies a constant into its message, and protobuf never frees the earlier copy.

    The model's initializers come from the nodes' attributes, and not from those messages.
    """
    update_proto = graph.Node.update_proto

    def update_unless_constant(node: Any, *arguments: Any, **options: Any) -> None:
        if node.type != "Const":
            update_proto(node, *arguments, **options)

    with patch.object(graph.Node, "update_proto", update_unless_constant):
        yield
