"""Converts a Keras model to LiteRT's built-in operations."""

import tempfile

import keras
import tensorflow as tf

from trainer.compat.tensorflow import is_litert_conversion_error, list_unsupported_litert_ops
from trainer.engines.keras_import import suppress_native_stderr
from trainer.engines.tensorflow.export.lowerings import ERFC_LOWERING, LITERT_LOWERINGS, Lowerings
from trainer.engines.tensorflow.export.tracing import trace_model


def convert_to_litert(model: keras.Model, batch_size: int | None = None) -> bytes:
    """Return the converted model, whose signature has `images` and the outputs by name.

    Args:
        model: A model with one input.
        batch_size: The size of the input's first axis, or None for any.

    Raises:
        Exception: The converter rejects the model; see `is_litert_conversion_error`.
    """
    try:
        return _convert_lowered_model(model, LITERT_LOWERINGS, batch_size)
    except Exception as error:
        # The converter usually fuses Erfc into its built-in GELU, which is faster.
        if set(list_unsupported_litert_ops(error)) != ERFC_LOWERING.keys():
            raise
    return _convert_lowered_model(model, {**LITERT_LOWERINGS, **ERFC_LOWERING}, batch_size)


def convert_for_single_samples(model: keras.Model) -> bytes | None:
    """Return the model for `LiteRtRunner`, or None if the converter rejects it.

    With a static batch size the whole graph runs on XNNPACK.
    """
    try:
        return convert_to_litert(model, batch_size=1)
    except Exception as error:
        if not is_litert_conversion_error(error):
            raise
        return None


def _convert_lowered_model(
    model: keras.Model, lowerings: Lowerings, batch_size: int | None
) -> bytes:
    # The weights stay in variables. As constants, each copy of the graph would copy them.
    function = trace_model(model, lowerings, batch_size)
    module = tf.Module()
    module.weights = list(function.variables)
    # `from_concrete_functions` saves the model too, and traces each custom gradient for it.
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with tempfile.TemporaryDirectory() as directory, suppress_native_stderr():
        tf.saved_model.save(module, directory, function, options)
        return bytes(tf.lite.TFLiteConverter.from_saved_model(directory).convert())
