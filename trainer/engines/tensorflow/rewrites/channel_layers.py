"""Identifies the layers of MobileNet-style blocks, and prepares a model for their kernels."""

from typing import Any

import keras
import tensorflow as tf
from keras import activations, layers

from trainer.compat.keras import GraphCall
from trainer.engines.tensorflow.rewrites.fused_layers import (
    DirectConvolution,
    FusedLayer,
    generate_layer_name,
)
from trainer.models.graph import is_builtin

_ACTIVATION_NAMES = {
    activations.gelu: "gelu",
    activations.hard_sigmoid: "hard_sigmoid",
    activations.hard_silu: "hard_silu",
    activations.relu6: "relu6",
    activations.sigmoid: "sigmoid",
    activations.silu: "silu",
}


class DirectDepthwise(FusedLayer):
    """A `DepthwiseConv2D` without its bias and activation."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        layer = self.layer
        return keras.ops.depthwise_conv(
            inputs, layer.kernel, layer.strides, layer.padding, "channels_last", layer.dilation_rate
        )


def is_depthwise_convolution(call: GraphCall) -> bool:
    """Whether `call` convolves each channel into one channel, without dilation."""
    operation, channel_count = call.operation, call.inputs[0].shape[-1]
    has_channel_groups = type(operation) is DirectDepthwise or (
        type(operation) is DirectConvolution and operation.layer.groups == channel_count > 1
    )
    return bool(
        has_channel_groups
        and call.outputs[0].shape[-1] == channel_count
        and set(operation.layer.dilation_rate) == {1}
    )


def get_activation_name(operation: keras.Operation) -> str | None:
    """Return the `function_name` of the `Activation` node that computes `operation`, if any."""
    if type(operation) is layers.ReLU:
        settings = operation.max_value, operation.negative_slope, operation.threshold
        return "relu6" if settings == (6, 0, 0) else None
    if type(operation) is not layers.Activation:
        return None
    # A user's callable need not be hashable.
    names = (name for key, name in _ACTIVATION_NAMES.items() if key is operation.activation)
    return next(names, None)


def is_channel_scale(call: GraphCall) -> bool:
    """Whether `call` multiplies maps by one factor for each image and channel, in either order."""
    operation_type, shapes = type(call.operation), sorted(x.shape[1:] for x in call.inputs)
    is_product = is_builtin(operation_type) and operation_type.__name__ == "Multiply"
    return is_product and len(shapes) == 2 and shapes[0] == (1, 1, shapes[1][2])


class GlobalPoolRewriter:
    """Makes global average pools keep four axes, since the kernels' tensors all have four."""

    def __init__(self) -> None:
        # By the id of a flattened result: that tensor, which keeps the id valid, and the maps.
        self._pooled_maps: dict[int, tuple[Any, Any]] = {}

    def rewrite_call(self, layer: keras.Layer, inputs: Any) -> Any:
        """Return the result of `layer` if it is such a pool or reshapes one, and otherwise None."""
        if type(layer) is layers.Reshape and id(inputs) in self._pooled_maps:
            _, maps = self._pooled_maps[id(inputs)]
            return maps if layer.compute_output_shape(inputs.shape) == maps.shape else None
        if type(layer) is not layers.GlobalAveragePooling2D or layer.keepdims:
            return None
        options = {"dtype": layer.dtype_policy, "data_format": layer.data_format}
        maps = layers.GlobalAveragePooling2D(keepdims=True, name=generate_layer_name(), **options)(
            inputs
        )
        outputs = layers.Flatten(name=generate_layer_name(), **options)(maps)
        self._pooled_maps[id(outputs)] = outputs, maps
        return outputs
