"""Converts Keras layers to Caffe layers. Each has one entry in `_CONVERTERS`."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import activations, layers

from trainer.caffe.export.writer import Array, NetWriter, Top
from trainer.caffe.net.layers.geometry import compute_pooled_size, compute_same_padding
from trainer.compat.keras import is_functional_model, run_graph
from trainer.errors import RecipeError

_ACTIVATIONS: dict[Any, tuple[str, dict[str, Any]]] = {
    activations.relu: ("ReLU", {}),
    activations.leaky_relu: ("ReLU", {"relu_param": {"negative_slope": 0.2}}),
    activations.elu: ("ELU", {}),
    activations.sigmoid: ("Sigmoid", {}),
    activations.tanh: ("TanH", {}),
    activations.softplus: ("BNLL", {}),
    activations.exponential: ("Exp", {}),
    activations.softmax: ("Softmax", {}),
}


def translate_model(net: NetWriter, model: keras.Model, inputs: Any) -> Any:
    """Append the Caffe equivalent of a Keras model to `net`.

    Args:
        net: The net that is being written.
        model: A Sequential or functional model of built-in layers.
        inputs: A `Top` for each of the model's inputs, in the same structure.

    Returns:
        A `Top` for each of its outputs. Their padding may be pending.

    Raises:
        RecipeError: Caffe cannot express one of the layers.
    """

    def translate_operation(layer: Any, *arguments: Any, **options: Any) -> Any:
        if type(layer) is keras.Sequential:
            [x] = arguments
            for sublayer in layer.layers:
                x = translate_operation(sublayer, x)
            return x
        if is_functional_model(layer):
            return run_graph(layer, arguments[0], translate_operation)
        try:
            return _convert_layer(net, layer, keras.tree.flatten(arguments))
        except RecipeError as error:
            raise RecipeError(f'layer "{layer.name}" ({type(layer).__name__}): {error}') from None

    return translate_operation(model, inputs)


def _convert_layer(net: NetWriter, layer: keras.Layer, inputs: list[Any]) -> Top:
    convert = _CONVERTERS.get(type(layer).__name__)
    if convert is None or not type(layer).__module__.startswith("keras."):
        raise RecipeError("Caffe cannot express this layer type")
    if getattr(layer, "data_format", "channels_last") != "channels_last":
        raise RecipeError(f'Caffe cannot express data_format="{layer.data_format}"')
    if not all(isinstance(x, Top) for x in inputs):
        raise RecipeError("Caffe cannot express an operation with a constant input")
    if any(x.flattened_shape for x in inputs) and convert not in _ACCEPT_FLATTENED_INPUT:
        raise RecipeError(
            "Caffe cannot express this layer after a Flatten, because Caffe flattens an image in "
            "a different order"
        )
    if convert is not _convert_convolution:
        inputs = list(map(net.apply_padding, inputs))
    return convert(net, layer, *inputs)


def _compute_output_shape(layer: keras.Layer, x: Top) -> tuple[int, ...]:
    return tuple(layer.compute_output_shape((1, *x.shape))[1:])


def _convert_activation(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    if layer.activation is activations.linear:
        return x
    if layer.activation not in _ACTIVATIONS:
        name = getattr(layer.activation, "__name__", layer.activation)
        raise RecipeError(f"Caffe cannot express the activation {name}")
    layer_type, settings = _ACTIVATIONS[layer.activation]
    return replace(
        x, name=net.add(f"{layer.name}_{layer_type.lower()}", layer_type, [x], **settings)
    )


def _compute_padding(layer: keras.Layer, x: Top, window_size: list[int]) -> list[tuple[int, int]]:
    if layer.padding != "same":
        return [(0, 0)] * 2
    return list(map(compute_same_padding, x.shape[:2], window_size, layer.strides, strict=True))


def _convert_convolution(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    kernel, *bias = layer.get_weights()
    groups = getattr(layer, "groups", x.shape[-1])
    kernel = kernel.reshape(*kernel.shape[:2], x.shape[-1] // groups, -1).transpose(3, 2, 0, 1)
    dilation = list(layer.dilation_rate)
    window_size = [d * (k - 1) + 1 for k, d in zip(kernel.shape[2:], dilation, strict=True)]
    pads = _compute_padding(layer, x, window_size)
    # Keras may pad one more after than before. Caffe pads both sides by the larger amount, so the
    # kernel gets leading zeros that skip the extra row or column.
    extra = [after - before for before, after in pads]
    if any(extra) and dilation != [1, 1]:
        raise RecipeError(f"Caffe cannot express asymmetric padding with dilation_rate={dilation}")
    kernel = np.pad(kernel, [(0, 0), (0, 0), *((e, 0) for e in extra)])
    settings = {
        "num_output": len(kernel),
        "bias_term": bool(bias),
        "kernel_size": kernel.shape[2:],
        "stride": layer.strides,
        "pad": [after + pending for (_, after), pending in zip(pads, x.padding, strict=True)],
        "dilation": dilation,
        "group": groups,
    }
    name = net.add(layer.name, "Convolution", [x], [kernel, *bias], convolution_param=settings)
    return _convert_activation(net, layer, Top(name, _compute_output_shape(layer, x)))


def _convert_zero_padding(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    """Symmetric padding is left pending. Any other is padded to the larger side and cropped."""
    (height, width, channels), (rows, columns) = x.shape, layer.padding
    pad = max(rows), max(columns)
    padded = Top(x.name, (height + 2 * pad[0], width + 2 * pad[1], channels), padding=pad)
    if padded.shape == (shape := _compute_output_shape(layer, x)):
        return padded
    return net.crop(net.apply_padding(padded), (pad[0] - rows[0], pad[1] - columns[0]), shape)


def _convert_pooling(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    method = "MAX" if isinstance(layer, layers.MaxPooling2D) else "AVE"
    pads = [before for before, _ in _compute_padding(layer, x, layer.pool_size)]
    if method == "AVE" and any(pads):
        raise RecipeError(
            'Caffe cannot express average pooling with padding="same", because it counts the '
            "padding in the average"
        )
    settings: dict[str, Any] = {"pool": method}
    for name, values in (("kernel", layer.pool_size), ("stride", layer.strides), ("pad", pads)):
        settings |= {f"{name}_h": values[0], f"{name}_w": values[1]}
    shape = _compute_output_shape(layer, x)
    if layer.padding == "valid":  # Caffe would give the remainder a partial window
        covered_size = [
            (o - 1) * s + k for o, s, k in zip(shape, layer.strides, layer.pool_size, strict=False)
        ]
        x = net.crop(x, (0, 0), tuple(covered_size))
    axes = zip(x.shape[:2], layer.pool_size, layer.strides, pads, strict=True)
    pooled_size = [compute_pooled_size(*axis, is_padded=any(pads)) for axis in axes]
    if any(size < expected for size, expected in zip(pooled_size, shape, strict=False)):
        raise RecipeError(
            f"Caffe cannot express the last window with pool_size={layer.pool_size} and "
            f"strides={layer.strides}"
        )
    pooled = Top(
        net.add(layer.name, "Pooling", [x], pooling_param=settings), (*pooled_size, shape[2])
    )
    return net.crop(pooled, (0, 0), shape)


def _convert_global_pooling(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    settings = {
        "pool": "MAX" if isinstance(layer, layers.GlobalMaxPooling2D) else "AVE",
        "global_pooling": True,
    }
    pooled = Top(net.add(layer.name, "Pooling", [x], pooling_param=settings), (1, 1, x.shape[-1]))
    return pooled if layer.keepdims else _convert_flatten(net, layer, pooled)


def _convert_flatten(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    if len(x.shape) == 1:
        return x
    is_reordered = x.shape[-1] > 1 and x.shape[:2] != (1, 1)
    name = net.add(layer.name, "Flatten", [x])
    return Top(name, (math.prod(x.shape),), x.shape if is_reordered else None)


def _convert_dense(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    kernel, *bias = layer.get_weights()
    if len(x.shape) > 1:
        raise RecipeError("Caffe cannot express a Dense layer on an image; use a 1x1 convolution")
    if x.flattened_shape:
        kernel = kernel.reshape(*x.flattened_shape, -1).transpose(2, 0, 1, 3).reshape(kernel.shape)
    settings = {"num_output": layer.units, "bias_term": bool(bias)}
    name = net.add(layer.name, "InnerProduct", [x], [kernel.T, *bias], inner_product_param=settings)
    return _convert_activation(net, layer, Top(name, (layer.units,)))


def _convert_batch_norm(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    _require_last_axis(layer, x)

    def read_in_caffe_order(variable: Any, default: float) -> Array:
        array: Array = np.full(x.shape[-1], default) if variable is None else variable.numpy()
        return (
            array.reshape(x.flattened_shape).transpose(2, 0, 1).ravel()
            if x.flattened_shape
            else array
        )

    blobs = [
        read_in_caffe_order(layer.moving_mean, 0),
        read_in_caffe_order(layer.moving_variance, 1),
        np.ones(1),
    ]
    name = net.add(layer.name, "BatchNorm", [x], blobs, batch_norm_param={"eps": layer.epsilon})
    gamma, beta = read_in_caffe_order(layer.gamma, 1), read_in_caffe_order(layer.beta, 0)
    scaled = net.add_channel_scale(f"{layer.name}_scale", replace(x, name=name), gamma, beta)
    return replace(x, name=scaled.name)


def _convert_relu(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    if getattr(layer, "max_value", None) is not None or getattr(layer, "threshold", False):
        raise RecipeError(
            f"Caffe cannot express a ReLU with max_value={layer.max_value} and "
            f"threshold={layer.threshold}"
        )
    settings = {"negative_slope": layer.negative_slope}
    return replace(x, name=net.add(layer.name, "ReLU", [x], relu_param=settings))


def _convert_elu(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    return replace(x, name=net.add(layer.name, "ELU", [x], elu_param={"alpha": layer.alpha}))


def _convert_softmax(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    _require_last_axis(layer, x)
    return replace(x, name=net.add(layer.name, "Softmax", [x]))


def _convert_rescaling(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    if max(np.ndim(layer.scale), np.ndim(layer.offset)) > 1:
        raise RecipeError("Caffe cannot express a scale or an offset with more than one axis")
    return net.add_channel_scale(layer.name, x, layer.scale, layer.offset)


def _create_eltwise_converter(
    operation: str, get_coefficients: Callable[[int], list[float]] = lambda input_count: []
) -> Callable[..., Top]:
    def convert_eltwise(net: NetWriter, layer: keras.Layer, *tops: Top) -> Top:
        if len({top.shape for top in tops}) > 1:
            raise RecipeError(
                f"Caffe cannot express broadcasting between the shapes {[x.shape for x in tops]}"
            )
        settings = {"operation": operation, "coeff": get_coefficients(len(tops))}
        name = net.add(layer.name, "Eltwise", list(tops), eltwise_param=settings)
        return replace(tops[0], name=name)

    return convert_eltwise


def _convert_concatenate(net: NetWriter, layer: keras.Layer, *tops: Top) -> Top:
    _require_last_axis(layer, tops[0])
    shape = (*tops[0].shape[:-1], sum(top.shape[-1] for top in tops))
    return Top(net.add(layer.name, "Concat", list(tops)), shape)


def _convert_identity(net: NetWriter, layer: keras.Layer, x: Top) -> Top:
    return x


def _require_last_axis(layer: keras.Layer, x: Top) -> None:
    if layer.axis not in (-1, len(x.shape)):
        raise RecipeError(
            f"Caffe cannot express axis={layer.axis}; only the last axis is supported"
        )


_IDENTITY_IN_INFERENCE = (
    "Identity Dropout SpatialDropout2D GaussianNoise GaussianDropout AlphaDropout "
    "ActivityRegularization RandomFlip RandomRotation RandomTranslation RandomZoom"
)
_CONVERTERS: dict[str, Callable[..., Top]] = {
    "Conv2D": _convert_convolution,
    "DepthwiseConv2D": _convert_convolution,
    "ZeroPadding2D": _convert_zero_padding,
    "MaxPooling2D": _convert_pooling,
    "AveragePooling2D": _convert_pooling,
    "GlobalAveragePooling2D": _convert_global_pooling,
    "GlobalMaxPooling2D": _convert_global_pooling,
    "Flatten": _convert_flatten,
    "Dense": _convert_dense,
    "BatchNormalization": _convert_batch_norm,
    "Activation": _convert_activation,
    "ReLU": _convert_relu,
    "LeakyReLU": _convert_relu,
    "ELU": _convert_elu,
    "Softmax": _convert_softmax,
    "Rescaling": _convert_rescaling,
    "Add": _create_eltwise_converter("SUM"),
    "Subtract": _create_eltwise_converter("SUM", lambda input_count: [1, -1]),
    "Average": _create_eltwise_converter(
        "SUM", lambda input_count: [1 / input_count] * input_count
    ),
    "Multiply": _create_eltwise_converter("PROD"),
    "Maximum": _create_eltwise_converter("MAX"),
    "Concatenate": _convert_concatenate,
    **dict.fromkeys(_IDENTITY_IN_INFERENCE.split(), _convert_identity),
}
_ACCEPT_FLATTENED_INPUT = (
    _convert_dense,
    _convert_batch_norm,
    _convert_activation,
    _convert_relu,
    _convert_elu,
    _convert_flatten,
    _convert_identity,
)
