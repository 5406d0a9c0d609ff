"""InnerProduct, Scale, Bias and Axpy."""

from typing import Any

from trainer.caffe.onnx.graph import Tensor
from trainer.caffe.onnx.layers.context import LayerContext, align_operand
from trainer.caffe.onnx.layers.reshaping import flatten_axes


def translate_inner_product(context: LayerContext) -> Tensor:
    graph, x, settings = context.graph, context.bottom, context.layer.inner_product_param
    axis = settings.axis % x.rank
    x.require_static(axis)
    x = flatten_axes(graph, x, axis, x.rank)
    if axis == 1:
        weights = context.add_weights("weight", "bias")
        return graph.add_node("Gemm", x, *weights, transB=int(not settings.transpose))
    kernel, *bias = context.blobs
    kernel = kernel if settings.transpose else kernel.T
    y = graph.add_node("MatMul", x, graph.add_constant(kernel, "weight"))
    return graph.add_node("Add", y, graph.add_constant(bias[0], "bias")) if bias else y


def translate_scale(context: LayerContext) -> Tensor:
    names = ["scale", "bias"][len(context.bottoms) - 1 :]
    scale, *bias = _align_operands(context, context.layer.scale_param, names)
    y = context.graph.add_node("Mul", context.bottom, scale)
    return context.graph.add_node("Add", y, *bias) if bias else y


def translate_bias(context: LayerContext) -> Tensor:
    (bias,) = _align_operands(context, context.layer.bias_param, ["bias"])
    return context.graph.add_node("Add", context.bottom, bias)


def translate_axpy(context: LayerContext) -> Tensor:
    graph, (scale, x, y) = context.graph, context.bottoms
    return graph.add_node("Add", graph.add_node("Mul", x, align_operand(graph, scale, 0, x)), y)


def _align_operands(context: LayerContext, settings: Any, weight_names: list[str]) -> list[Tensor]:
    """Return the second bottom, if any, and the weights, shaped to broadcast against the first."""
    x, *others = context.bottoms
    axis, weights = settings.axis % max(x.rank, 1), context.add_weights(*weight_names)
    for weight in weights:
        x.require_static(axis, axis + weight.rank)
    return [align_operand(context.graph, operand, axis, x) for operand in (*others, *weights)]
