"""Equivalents of Keras layers that XLA compiles to fewer, deterministic GPU kernels."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from trainer.data.transforms import Tensor

_MAX_WINDOW_SIZE = 127  # the index of a window's maximum is an int8


def is_tiled_pool(layer: keras.Operation) -> bool:
    """Whether `layer` is a max-pool whose windows neither overlap nor need padding."""
    return (
        type(layer) is layers.MaxPooling2D
        and (layer.data_format, layer.padding) == ("channels_last", "valid")
        and tuple(layer.pool_size) == tuple(layer.strides)
        and math.prod(layer.pool_size) <= _MAX_WINDOW_SIZE
    )


def compute_tiled_pool(pool: keras.Layer, inputs: Tensor) -> Tensor:
    """A max-pool that saves the index of each window's first maximum for its gradient."""
    (window_height, window_width), window_size = pool.pool_size, math.prod(pool.pool_size)
    batch_size, height, width, channel_count = inputs.shape
    output_height, output_width = height // window_height, width // window_width
    offsets = np.arange(window_size, dtype=np.int8).reshape(window_height, 1, window_width, 1)

    @ops.custom_gradient
    def reduce_tiles(tiles: Tensor) -> tuple[Tensor, Callable[..., Tensor]]:
        maxima = tiles[:, :, 0, :, 0]
        argmax = ops.zeros(maxima.shape, "int8")
        for offset in range(1, window_size):
            candidate = tiles[:, :, offset // window_width, :, offset % window_width]
            argmax = ops.where(candidate > maxima, np.int8(offset), argmax)
            maxima = ops.maximum(candidate, maxima)

        def route_gradient(upstream: Tensor) -> Tensor:
            upstream = upstream[:, :, None, :, None]
            is_maximum = ops.equal(argmax[:, :, None, :, None], offsets)
            return ops.where(is_maximum, upstream, ops.zeros_like(upstream))

        return maxima, route_gradient

    cropped = inputs[:, : output_height * window_height, : output_width * window_width]
    shape = (batch_size, output_height, window_height, output_width, window_width, channel_count)
    return reduce_tiles(ops.reshape(cropped, shape))


def is_sliceable_pool(layer: keras.Operation) -> bool:
    """Whether `layer` is a 2-D max-pool of NHWC inputs."""
    return type(layer) is layers.MaxPooling2D and layer.data_format == "channels_last"


def compute_sliced_pool(pool: keras.Layer, inputs: Tensor) -> Tensor:
    """A max-pool over strided slices, whose gradient is deterministic. The first maximum wins."""
    (window_height, window_width), (row_stride, column_stride) = pool.pool_size, pool.strides
    output_height, output_width = pool.compute_output_shape(tuple(inputs.shape))[1:3]
    slice_height = (output_height - 1) * row_stride + 1
    slice_width = (output_width - 1) * column_stride + 1
    total_paddings = (
        max(slice_height + window_height - 1 - inputs.shape[1], 0),
        max(slice_width + window_width - 1 - inputs.shape[2], 0),
    )
    if any(total_paddings):
        paddings = [(0, 0), *((total // 2, total - total // 2) for total in total_paddings), (0, 0)]
        inputs = ops.pad(inputs, paddings, constant_values=-math.inf)
    maxima, *candidates = (
        inputs[:, top : top + slice_height : row_stride, left : left + slice_width : column_stride]
        for top in range(window_height)
        for left in range(window_width)
    )
    for candidate in candidates:
        maxima = ops.where(candidate > maxima, candidate, maxima)
    return maxima


def is_mixed_precision_norm(layer: keras.Operation) -> bool:
    """Whether `layer` is a plain, trainable batch norm of 16-bit inputs over their last axis."""
    return (
        type(layer) is layers.BatchNormalization
        and layer.trainable
        and layer.axis == -1
        and not (layer.synchronized or layer.renorm)
        and (layer.compute_dtype, layer.variable_dtype) != ("float32", "float32")
        and layer.variable_dtype == "float32"
    )


def compute_batch_norm(
    norm: keras.Layer, inputs: Tensor, training: bool | None = None, mask: Any = None
) -> Tensor:
    """Batch norm with one reduction over the batch in each direction, where Keras's has two.

    The variance is the mean square minus the squared mean. In float32, that loses less than the
    rounding of 16-bit inputs does.
    """
    if not training or mask is not None:
        return type(norm).call(norm, inputs, training=training, mask=mask)
    axes, pixel_count = tuple(range(len(inputs.shape) - 1)), math.prod(inputs.shape[:-1])
    float32_inputs = ops.stop_gradient(ops.cast(inputs, "float32"))
    mean = ops.mean(float32_inputs, axes)
    variance = ops.relu(ops.mean(ops.square(float32_inputs), axes) - ops.square(mean))
    for average, value in ((norm.moving_mean, mean), (norm.moving_variance, variance)):
        average.assign(average * norm.momentum + value * (1 - norm.momentum))

    @ops.custom_gradient
    def normalize_batch(
        x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, inverse_std: Tensor
    ) -> tuple[Tensor, Callable[..., Any]]:
        def compute_gradients(upstream: Tensor) -> tuple[Tensor, ...]:
            upstream = ops.cast(upstream, "float32")
            standardized = (ops.cast(x, "float32") - mean) * inverse_std
            beta_gradient = ops.sum(upstream, axes)
            gamma_gradient = ops.sum(upstream * standardized, axes)
            centered = upstream - beta_gradient / pixel_count
            projected = centered - standardized * (gamma_gradient / pixel_count)
            x_gradient = ops.cast(projected * (gamma * inverse_std), x.dtype)
            return x_gradient, gamma_gradient, beta_gradient, *[ops.zeros_like(mean)] * 2

        outputs = (ops.cast(x, "float32") - mean) * (gamma * inverse_std) + beta
        return ops.cast(outputs, x.dtype), compute_gradients

    gamma = ops.copy(norm.gamma.value) if norm.scale else ops.ones_like(mean)
    beta = ops.copy(norm.beta.value) if norm.center else ops.zeros_like(mean)
    return normalize_batch(inputs, gamma, beta, mean, ops.rsqrt(variance + norm.epsilon))
