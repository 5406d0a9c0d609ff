"""Layers whose top has the shape of their bottom."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from keras import layers, ops

from trainer.caffe.net.blobs import Tensor
from trainer.caffe.net.layers.context import LayerBuilder, LayerContext, align_operand
from trainer.caffe.proto.net_pb2 import Exponent, Filler, Layer
from trainer.errors import RecipeError


def _as_layer_builder(compute_top: Callable[[LayerContext, Tensor], Tensor]) -> LayerBuilder:
    """Wrap a function from the bottom's tensor to a tensor of the same shape."""
    return lambda context: [context.bottom.with_tensor(compute_top(context, context.bottom.tensor))]


def create_activation_builder(activation_name: str) -> LayerBuilder:
    """Create the build function of a layer that applies a Keras activation."""
    return _as_layer_builder(lambda context, x: layers.Activation(activation_name)(x))


@_as_layer_builder
def build_relu(context: LayerContext, x: Tensor) -> Tensor:
    slope = context.layer.relu_param.negative_slope
    return ops.where(x > 0, x, slope * x) if slope else layers.ReLU()(x)


def validate_relu6(layer: Layer) -> Iterator[str]:
    """Yield the unsupported settings of a ReLU6 layer."""
    if slope := layer.relu6_param.negative_slope or layer.relu_param.negative_slope:
        yield f"negative_slope: {slope:g}"


@_as_layer_builder
def build_threshold(context: LayerContext, x: Tensor) -> Tensor:
    return ops.cast(x > context.layer.threshold_param.threshold, "float32")


@_as_layer_builder
def build_prelu(context: LayerContext, x: Tensor) -> Tensor:
    settings, axis = context.layer.prelu_param, context.bottom.normalize_axis(1)
    shape = () if settings.channel_shared else (context.bottom.shape[axis],)
    filler = settings.filler if settings.HasField("filler") else Filler(value=0.25)
    slope = context.add_parameter_tensor(shape, filler)
    return ops.where(x > 0, x, align_operand(slope, shape, axis, context.bottom) * x)


@_as_layer_builder
def build_elu(context: LayerContext, x: Tensor) -> Tensor:
    return ops.where(x > 0, x, context.layer.elu_param.alpha * ops.expm1(ops.minimum(x, 0)))


@_as_layer_builder
def build_abs_val(context: LayerContext, x: Tensor) -> Tensor:
    return ops.abs(x)


@_as_layer_builder
def build_power(context: LayerContext, x: Tensor) -> Tensor:
    settings = context.layer.power_param
    base = _scale_and_shift(x, settings)
    return base if settings.power == 1 else ops.power(base, settings.power)


@_as_layer_builder
def build_exp(context: LayerContext, x: Tensor) -> Tensor:
    settings = context.layer.exp_param
    return ops.exp(_compute_log_of_base(settings) * _scale_and_shift(x, settings))


@_as_layer_builder
def build_log(context: LayerContext, x: Tensor) -> Tensor:
    settings = context.layer.log_param
    return ops.log(_scale_and_shift(x, settings)) / _compute_log_of_base(settings)


def validate_dropout(layer: Layer) -> Iterator[str]:
    """Yield the unsupported settings of a Dropout layer."""
    if not layer.dropout_param.scale_train:
        yield "scale_train: false"
    if layer.dropout_param.sample_weights_test:
        yield "sample_weights_test: true"


@_as_layer_builder
def build_dropout(context: LayerContext, x: Tensor) -> Tensor:
    if not 0 <= (ratio := context.layer.dropout_param.dropout_ratio) < 1:
        raise RecipeError(f"dropout_ratio={ratio:g} must be at least 0 and less than 1")
    return layers.Dropout(ratio)(x) if context.training else x


@_as_layer_builder
def build_softmax(context: LayerContext, x: Tensor) -> Tensor:
    return layers.Softmax(context.bottom.to_nhwc_axis(context.layer.softmax_param.axis))(x)


def _scale_and_shift(x: Tensor, settings: Any) -> Tensor:
    return layers.Rescaling(settings.scale, settings.shift)(x)


def _compute_log_of_base(settings: Exponent) -> float:
    if settings.base != -1 and (settings.base <= 0 or settings.base == 1):
        raise RecipeError(f"base={settings.base:g} must be -1 (for e), or positive and not 1")
    return 1 if settings.base == -1 else math.log(settings.base)
