"""Traces a model to one flat graph of the operations that the converters support."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from trainer.compat.tensorflow import intercept_graph_operations
from trainer.engines.tensorflow.export.lowerings import Lowerings, Outputs
from trainer.models.output_names import get_named_outputs


def create_serving_function(model: keras.Model, batch_size: int | None = None) -> Any:
    """Return an untraced `tf.function` from `images` to the outputs of `model`, by name."""
    [model_input] = model.inputs
    signature = tf.TensorSpec((batch_size, *model_input.shape[1:]), model_input.dtype, "images")
    return tf.function(
        lambda images: get_named_outputs(model(images, training=False)),
        [signature],
        autograph=False,
    )


def trace_model(model: keras.Model, lowerings: Lowerings, batch_size: int | None = None) -> Any:
    """Trace the result of `create_serving_function`, and return the concrete function.

    Args:
        model: A model with one input.
        lowerings: Replacements for the operations that the target format lacks. They apply to
            operations and not to layers, so they also cover custom layers.
        batch_size: The size of the input's first axis, or None for any.
    """

    def lower_operation(op_type: str, inputs: list[tf.Tensor], outputs: list[tf.Tensor]) -> Outputs:
        return lowerings[op_type](outputs[0].op, *inputs) if op_type in lowerings else None

    function = create_serving_function(model, batch_size)
    # Some random layers advance their seed in inference too. The scope discards that assignment.
    with keras.StatelessScope(), _inline_functions(), intercept_graph_operations(lower_operation):
        return function.get_concrete_function()


@contextmanager
def _inline_functions() -> Iterator[None]:
    """Keras wraps a grouped convolution in an XLA function, which no converter inlines."""
    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(was_eager)
