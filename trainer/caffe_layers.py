"""The Keras layers that only Caffe has. Importing this lets Keras load a model that holds them."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

Tensor = Any

_serializable = keras.saving.register_keras_serializable("demitasse")


@_serializable
class Weight(keras.Layer):
    """Returns its one variable. The input only connects the layer to a graph."""

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(**options)
        self.shape = tuple(shape)

    def build(self, input_shape: Any) -> None:
        self.value = self.add_weight(self.shape, "zeros")

    def call(self, inputs: Tensor) -> Tensor:
        return ops.convert_to_tensor(self.value)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self.shape


@_serializable
class AcrossChannelsLRN(keras.Layer):
    """Local response normalisation of N, H, W, C."""

    def __init__(self, size: int, alpha: float, beta: float, k: float, **options: Any) -> None:
        super().__init__(**options)
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def call(self, inputs: Tensor) -> Tensor:
        channels = np.arange(inputs.shape[-1])
        band = (np.abs(channels[:, None] - channels) <= self.size // 2) * (self.alpha / self.size)
        # A 1x1 convolution by this band is faster than a sum of shifted copies. The ONNX
        # converter sometimes mistranslates the equivalent rank-4 matmul.
        energy = self.k + ops.conv(ops.square(inputs), band[None, None].astype(self.compute_dtype))
        return inputs * ops.exp(-self.beta * ops.log(energy))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


@_serializable
class SummedBatchNorm(keras.Layer):
    """Caffe's BatchNorm over the last axis, with the Scale layer that may follow it.

    It keeps decaying sums of the means and unbiased variances, and the sum of their weights.
    """

    def __init__(
        self, frozen: bool, decay: float, epsilon: float, scale: bool, center: bool, **options: Any
    ) -> None:
        super().__init__(**options)
        self.frozen, self.decay, self.epsilon = frozen, decay, epsilon
        self.scale, self.center = scale, center

    def build(self, input_shape: Any) -> None:
        shape = input_shape[-1:]
        self.means = self.add_weight(shape, "zeros", trainable=False)
        self.variances = self.add_weight(shape, "zeros", trainable=False)
        self.total = self.add_weight((1,), "zeros", trainable=False)
        self.gamma = self.add_weight(shape, "ones") if self.scale else None
        self.beta = self.add_weight(shape, "zeros") if self.center else None

    def call(self, inputs: Tensor) -> Tensor:
        if statistics := self.get_fixed_statistics():
            mean, variance = statistics
        else:
            axes = tuple(range(len(inputs.shape) - 1))
            mean = ops.mean(inputs, axes)
            variance = ops.mean(ops.square(inputs - mean), axes)
            self.update_statistics(mean, variance, math.prod(inputs.shape[:-1]))
        parameters = self.beta, self.gamma, self.epsilon
        return ops.batch_normalization(inputs, mean, variance, -1, *parameters)

    def get_fixed_statistics(self) -> tuple[Tensor, Tensor] | None:
        """Return the stored mean and variance if the layer is frozen, or else None."""
        if not self.frozen:
            return None
        mean, variance = (ops.divide_no_nan(x, self.total) for x in (self.means, self.variances))
        return mean, variance

    def update_statistics(self, mean: Tensor, variance: Tensor, count: int) -> None:
        """Add the mean and biased variance of a batch with `count` values in each channel."""
        self.means.assign(self.decay * self.means + mean)
        self.variances.assign(self.decay * self.variances + variance * (count / max(count - 1, 1)))
        self.total.assign(self.decay * self.total + 1)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape
