"""TensorFlow operations that ONNX or LiteRT lacks, in terms of operations that it has."""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

Outputs = list[tf.Tensor] | None
Lowerings = Mapping[str, Callable[..., Outputs]]
"""By operation type: a function from the operation and its inputs to its outputs, or to None to
keep the operation. The operations that it adds are not lowered again."""

# Abramowitz and Stegun, formula 7.1.26. The absolute error is at most 1.5e-7.
_ERF_SCALE = 0.3275911
_ERF_COEFFICIENTS = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0]
# ScaleAndTranslate's `kernel_type` as the `method` of tf.image.resize, where the names differ.
_RESIZE_METHODS = {"triangle": "bilinear", "keyscubic": "bicubic"}


def _approximate_erf(x: tf.Tensor) -> tf.Tensor:
    tail = tf.math.polyval(_ERF_COEFFICIENTS, 1 / (1 + _ERF_SCALE * tf.abs(x))) * tf.exp(-x * x)
    return tf.where(x < 0, tail - 1, 1 - tail)


def _lower_roll(_: tf.Operation, x: tf.Tensor, shifts: tf.Tensor, axes: tf.Tensor) -> Outputs:
    for shift, axis in np.broadcast(tf.get_static_value(shifts), tf.get_static_value(axes)):
        if shift is None or axis is None or (length := x.shape[axis]) is None:
            return None
        if count := shift % length:
            x = tf.concat(tf.split(x, [length - count, count], axis)[::-1], axis)
    return [x]


def _resize_by_matrices(x: tf.Tensor, size: tf.Tensor, method: str, antialias: bool) -> Outputs:
    """Resizing is linear and separable, so resizing an identity matrix gives one axis's weights."""
    output_size = tf.get_static_value(size)
    if output_size is None or None in x.shape[1:3]:
        return None
    axis_lengths = zip(x.shape[1:3], output_size, strict=True)
    x = tf.transpose(tf.cast(x, tf.float32), (0, 3, 1, 2))
    for length, output_length in axis_lengths:
        with tf.init_scope():
            identity = np.eye(length, dtype=np.float32)[:, None]
            weights = tf.image.resize(identity, (output_length, 1), method, antialias=antialias)
            matrix = weights.numpy()[:, 0].T
        x = tf.transpose(x, (0, 1, 3, 2)) @ matrix
    return [tf.transpose(x, (0, 2, 3, 1))]


def _lower_scale_and_translate(
    operation: tf.Operation, x: tf.Tensor, size: tf.Tensor, *_: tf.Tensor
) -> Outputs:
    """As tf.image.resize calls it: `size` implies the scale, and the translation is zero."""
    kernel = operation.get_attr("kernel_type").decode()
    method = _RESIZE_METHODS.get(kernel, kernel)
    return _resize_by_matrices(x, size, method, operation.get_attr("antialias"))


_COMMON_LOWERINGS: Lowerings = {
    "Expm1": lambda _, x: [tf.exp(x) - 1],
    # It only carries a custom gradient, as in SiLU. LiteRT's converter loses the signature on it.
    "IdentityN": lambda _, *inputs: [tf.identity(x) for x in inputs],
    "ResizeBicubic": lambda _, x, size: _resize_by_matrices(x, size, "bicubic", antialias=False),
    "Roll": _lower_roll,
    "ScaleAndTranslate": _lower_scale_and_translate,
}
ONNX_LOWERINGS: Lowerings = {**_COMMON_LOWERINGS, "Erfc": lambda _, x: [1 - tf.math.erf(x)]}
LITERT_LOWERINGS: Lowerings = {**_COMMON_LOWERINGS, "Erf": lambda _, x: [_approximate_erf(x)]}
ERFC_LOWERING: Lowerings = {"Erfc": lambda _, x: [1 - _approximate_erf(x)]}
