"""Faster equivalents of Keras layers. Each computes with the variables of the layer it wraps."""

import itertools
import math
from typing import Any

import keras
import tensorflow as tf

from trainer.caffe_layers import SummedBatchNorm

_LAYER_COUNTER = itertools.count()


def generate_layer_name() -> str:
    """Return a unique name for a new layer. Keras's default may collide with a loaded model's."""
    return f"rewritten.{next(_LAYER_COUNTER)}"


def is_relu_or_identity(layer: keras.Operation) -> bool:
    if type(layer) is keras.layers.ReLU:
        return layer.max_value is None and not layer.negative_slope and not layer.threshold
    activations = (keras.activations.relu, keras.activations.linear)
    return type(layer) is keras.layers.Activation and layer.activation in activations


class FusedLayer(keras.Layer):
    """The base class of a layer that replaces `layer`, or a part of it."""

    def __init__(self, layer: keras.Layer) -> None:
        super().__init__(dtype=layer.dtype_policy, name=generate_layer_name())
        self.layer = layer
        self.built = True

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self.layer.compute_output_shape(input_shape)


class DirectConvolution(FusedLayer):
    """A convolution without its bias and activation."""

    def __init__(self, layer: keras.Layer, *, pads_batch: bool) -> None:
        super().__init__(layer)
        self.pads_batch = pads_batch

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        # For a batch of one, oneDNN selects a kernel that is hundreds of times slower.
        if self.pads_batch and inputs.shape[0] == 1:
            return self.call(tf.concat([inputs, tf.zeros_like(inputs)], 0))[:1]
        layer, kernel = self.layer, tf.convert_to_tensor(self.layer.kernel)
        if layer.groups == 1:
            return layer.convolution_op(inputs, kernel)
        # Keras compiles groups with XLA, which is slow on a CPU and which no exporter supports.
        groups = zip(
            tf.split(inputs, layer.groups, -1), tf.split(kernel, layer.groups, -1), strict=True
        )
        return tf.concat([layer.convolution_op(*group) for group in groups], -1)


class BiasAdd(FusedLayer):
    """A convolution's bias, as the operation that oneDNN fuses. Keras uses a broadcast addition."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(inputs, tf.convert_to_tensor(self.layer.bias))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


class FusedBatchNorm(FusedLayer):
    """Batch normalization of NHWC inputs as one operation, which Keras does not use."""

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        parameters = self.layer.gamma, self.layer.beta, self.layer.epsilon
        if statistics := self.get_fixed_statistics(bool(training)):
            return _compute_batch_norm(inputs, *parameters, *statistics)[0]
        outputs, mean, variance = _compute_batch_norm(inputs, *parameters)
        self.update_statistics(mean, variance, math.prod(inputs.shape[:-1]))
        return outputs

    def get_fixed_statistics(self, training: bool) -> tuple[Any, Any] | None:
        """Return the mean and variance to normalize by, or None to use those of the batch."""
        layer = self.layer
        if isinstance(layer, SummedBatchNorm):
            return layer.get_fixed_statistics()
        return None if training and layer.trainable else (layer.moving_mean, layer.moving_variance)

    def update_statistics(self, mean: tf.Tensor, variance: tf.Tensor, pixel_count: int) -> None:
        """Update the layer's moving statistics with a batch's mean and biased variance."""
        layer = self.layer
        if isinstance(layer, SummedBatchNorm):
            layer.update_statistics(mean, variance, pixel_count)
            return
        for average, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
            average.assign(average * layer.momentum + value * (1 - layer.momentum))


def _compute_batch_norm(
    x: tf.Tensor, gamma: Any, beta: Any, epsilon: float, mean: Any = (), variance: Any = ()
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Return (outputs, mean, biased variance). Without `mean`, use the batch's statistics."""
    outputs, mean, unbiased_variance, *_ = tf.raw_ops.FusedBatchNormV3(
        x=x,
        scale=tf.ones(x.shape[-1]) if gamma is None else gamma,
        offset=tf.zeros(x.shape[-1]) if beta is None else beta,
        mean=mean,
        variance=variance,
        epsilon=epsilon,
        is_training=isinstance(mean, tuple),
    )
    pixel_count = math.prod(x.shape[:-1])
    return outputs, mean, unbiased_variance * ((pixel_count - 1) / pixel_count)


class TiledMaxPool(FusedLayer):
    """A max-pool whose windows do not overlap. TensorFlow's own gradient is a scalar loop."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        window = tuple(self.layer.pool_size)

        @tf.custom_gradient
        def compute_max_pool(images: tf.Tensor) -> tuple[tf.Tensor, Any]:
            maxima = tf.nn.max_pool2d(images, window, window, "VALID")
            return maxima, lambda upstream: _compute_pool_gradient(images, maxima, upstream, window)

        return compute_max_pool(inputs)


@tf.function(jit_compile=True, autograph=False)
def _compute_pool_gradient(
    images: tf.Tensor, maxima: tf.Tensor, upstream: tf.Tensor, window: tuple[int, int]
) -> tf.Tensor:
    """Route each window's gradient to its first maximum, as TensorFlow and Caffe do."""
    batch_size, output_height, output_width, channel_count = maxima.shape
    (window_height, window_width), window_size = window, math.prod(window)
    row_count = batch_size * output_height
    cropped = images[:, : output_height * window_height, : output_width * window_width]
    tiles = tf.reshape(
        cropped, (row_count, window_height, output_width, window_width, channel_count)
    )
    maxima = tf.reshape(maxima, (row_count, output_width, channel_count))
    argmax = tf.fill(maxima.shape, window_size - 1)
    for offset in reversed(range(window_size - 1)):
        candidate = tiles[:, offset // window_width, :, offset % window_width]
        argmax = tf.where(candidate == maxima, offset, argmax)
    offsets = tf.reshape(tf.range(window_size), (1, window_height, 1, window_width, 1))
    upstream = tf.reshape(upstream, (row_count, 1, output_width, 1, channel_count))
    is_maximum = argmax[:, None, :, None] == offsets
    gradient = tf.where(is_maximum, upstream, tf.zeros((), upstream.dtype))
    sizes = zip(images.shape, cropped.shape, strict=True)
    paddings = [(0, size - cropped_size) for size, cropped_size in sizes]
    return tf.pad(tf.reshape(gradient, cropped.shape), paddings)
