"""Layer normalization and the activation of a dense layer, with their operations fused by XLA."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from trainer.engines.tensorflow.rewrites.fused_layers import FusedLayer

# A smaller tensor stays in the cache between operations, so fusion does not repay the compilation.
_MIN_ELEMENT_COUNT = 1 << 17
_SLOW_ACTIVATIONS = (keras.activations.gelu, keras.activations.silu)


def create_compiled_layer(layer: keras.Layer) -> FusedLayer | None:
    """Return a faster equivalent of `layer`, or None if it has none."""
    if layer.dtype_policy.name != "float32":
        return None
    if type(layer) is layers.LayerNormalization:
        has_weights = layer.center and layer.scale and not layer.rms_scaling
        return CompiledLayerNorm(layer) if has_weights else None
    if type(layer) is layers.Dense and layer.use_bias and layer.activation in _SLOW_ACTIVATIONS:
        return CompiledDense(layer)
    return None


class CompiledLayerNorm(FusedLayer):
    def __init__(self, layer: keras.Layer) -> None:
        super().__init__(layer)
        self.supports_masking = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        layer = self.layer
        axes = tuple(axis % len(inputs.shape) for axis in keras.tree.flatten(layer.axis))
        settings = axes, layer.epsilon
        return _call_compiled(
            keras.ops.layer_normalization, (inputs, layer.gamma, layer.beta), settings
        )


class CompiledDense(FusedLayer):
    """The product stays with oneDNN, which is faster than XLA at it."""

    def __init__(self, layer: keras.Layer) -> None:
        super().__init__(layer)
        self.supports_masking = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        layer = self.layer
        products = keras.ops.matmul(inputs, layer.kernel)
        return _call_compiled(_activate_with_bias, (products, layer.bias), (layer.activation,))


def _activate_with_bias(products: tf.Tensor, bias: tf.Tensor, activation: Any) -> tf.Tensor:
    return activation(products + bias)


def _call_compiled(
    function: Callable[..., tf.Tensor], operands: tuple[Any, ...], settings: tuple[Any, ...]
) -> tf.Tensor:
    """Return `function(*operands, *settings)`. The gradient recomputes it from `operands`."""
    tensors = list(map(tf.convert_to_tensor, operands))
    if (tensors[0].shape.num_elements() or 0) < _MIN_ELEMENT_COUNT:
        return function(*tensors, *settings)

    @tf.custom_gradient
    def trace_forward(*tensors: tf.Tensor) -> tuple[tf.Tensor, Any]:
        outputs = _compute_outputs(function, tensors, settings)
        return outputs, lambda upstream: _compute_gradients(function, tensors, settings, upstream)

    return trace_forward(*tensors)


# These are at module level, so that layers of equal shape and settings share one compilation.


@tf.function(jit_compile=True, autograph=False)
def _compute_outputs(function: Any, tensors: Any, settings: Any) -> tf.Tensor:
    return function(*tensors, *settings)


@tf.function(jit_compile=True, autograph=False)
def _compute_gradients(function: Any, tensors: Any, settings: Any, upstream: tf.Tensor) -> Any:
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        outputs = function(*tensors, *settings)
    return tape.gradient(outputs, tensors, upstream)
