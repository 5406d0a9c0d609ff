"""Layers whose top has the shape of their bottom."""

import math

from onnx import TensorProto

from trainer.caffe.onnx.graph import Tensor
from trainer.caffe.onnx.layers.context import (
    LayerContext,
    LayerTranslator,
    add_affine,
    align_operand,
)
from trainer.caffe.proto.net_pb2 import Exponent


def create_unary_translator(operator: str) -> LayerTranslator:
    """Create the translation function of a layer that is one operator without attributes."""
    return lambda context: context.graph.add_node(operator, context.bottom)


def translate_relu(context: LayerContext) -> Tensor:
    if slope := context.layer.relu_param.negative_slope:
        return context.graph.add_node("LeakyRelu", context.bottom, alpha=slope)
    return context.graph.add_node("Relu", context.bottom)


def translate_relu6(context: LayerContext) -> Tensor:
    return context.graph.add_node("Clip", context.bottom, 0.0, 6.0)


def translate_prelu(context: LayerContext) -> Tensor:
    graph, x = context.graph, context.bottom
    if context.layer.prelu_param.channel_shared:
        return graph.add_node("LeakyRelu", x, alpha=context.blobs[0].item())
    x.require_static(1, 2)
    # ONNX Runtime's PRelu is not vectorized, and takes as long as a small net's convolutions.
    slope, complement = (
        align_operand(graph, graph.add_constant(value, name), 1, x)
        for name, value in (("slope", context.blobs[0]), ("complement", 1 - context.blobs[0]))
    )
    positive_term = graph.add_node("Mul", graph.add_node("Relu", x), complement)
    return graph.add_node("Add", positive_term, graph.add_node("Mul", x, slope))


def translate_elu(context: LayerContext) -> Tensor:
    return context.graph.add_node("Elu", context.bottom, alpha=context.layer.elu_param.alpha)


def translate_power(context: LayerContext) -> Tensor:
    settings = context.layer.power_param
    base = add_affine(context.graph, context.bottom, settings.scale, settings.shift)
    return base if settings.power == 1 else context.graph.add_node("Pow", base, settings.power)


def translate_exp(context: LayerContext) -> Tensor:
    graph, settings = context.graph, context.layer.exp_param
    factor = _compute_log_of_base(settings)
    exponent = add_affine(graph, context.bottom, factor * settings.scale, factor * settings.shift)
    return graph.add_node("Exp", exponent)


def translate_log(context: LayerContext) -> Tensor:
    graph, settings = context.graph, context.layer.log_param
    y = graph.add_node("Log", add_affine(graph, context.bottom, settings.scale, settings.shift))
    return add_affine(graph, y, 1 / _compute_log_of_base(settings))


def translate_threshold(context: LayerContext) -> Tensor:
    graph, threshold = context.graph, context.layer.threshold_param.threshold
    is_above = graph.add_node("Greater", context.bottom, threshold)
    return graph.add_node("Cast", is_above, to=TensorProto.FLOAT)


def translate_softmax(context: LayerContext) -> Tensor:
    axis = context.layer.softmax_param.axis % context.bottom.rank
    return context.graph.add_node("Softmax", context.bottom, axis=axis)


def _compute_log_of_base(settings: Exponent) -> float:
    return 1 if settings.base == -1 else math.log(settings.base)
