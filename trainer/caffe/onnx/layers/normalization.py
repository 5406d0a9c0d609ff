"""LRN, BatchNorm, MVN and Normalize."""

import numpy as np

from trainer.caffe.onnx.graph import Graph, Tensor
from trainer.caffe.onnx.layers.context import LayerContext, add_affine, align_operand
from trainer.caffe.proto.net_pb2 import LRN


def translate_lrn(context: LayerContext) -> Tensor:
    graph, x, settings = context.graph, context.bottom, context.layer.lrn_param
    size, squares = settings.local_size, graph.add_node("Mul", x, x)
    if settings.norm_region == LRN.WITHIN_CHANNEL:
        energy = graph.add_node(
            "AveragePool",
            squares,
            kernel_shape=[size] * 2,
            pads=[size // 2] * 4,
            count_include_pad=1,
        )
        base = add_affine(graph, energy, settings.alpha, 1)  # Within a channel, Caffe ignores k.
    else:
        # ONNX Runtime's LRN takes 40% of GoogLeNet's time. A banded 1x1 kernel sums much faster.
        channels = np.arange(*x.require_static(1, 2))
        is_in_window = np.abs(channels - channels[:, None]) <= size // 2
        kernel = graph.add_constant(is_in_window[..., None, None] * settings.alpha / size, "window")
        bias = graph.add_constant(np.full(len(channels), settings.k), "k")
        base = graph.add_node("Conv", squares, kernel, bias, kernel_shape=[1, 1])
    if settings.beta != 0.75:
        return graph.add_node("Mul", x, graph.add_node("Pow", base, -settings.beta))
    root = graph.add_node("Sqrt", base)  # Unlike Pow, Sqrt is vectorized.
    return graph.add_node("Div", x, graph.add_node("Mul", root, graph.add_node("Sqrt", root)))


def translate_batch_norm(context: LayerContext) -> Tensor:
    graph, x, settings = context.graph, context.bottom, context.layer.batch_norm_param
    x.require_static(1, 2)
    mean, variance = (sums / (context.blobs[2].item() or np.inf) for sums in context.blobs[:2])
    affine = [np.ones_like(mean), np.zeros_like(mean)]
    if context.fused_scale:
        scale_blobs = context.weights[context.fused_scale.name]
        affine[: len(scale_blobs)] = scale_blobs
    scale, bias = graph.add_constant(affine[0], "scale"), graph.add_constant(affine[1], "bias")
    if settings.use_global_stats or not settings.HasField("use_global_stats"):
        statistics = graph.add_constant(mean, "mean"), graph.add_constant(variance, "variance")
        return graph.add_node(
            "BatchNormalization", x, scale, bias, *statistics, epsilon=settings.eps
        )
    axes = [0, *range(2, x.rank)]
    centered = _subtract_mean(graph, x, axes)
    batch_variance = add_affine(graph, _compute_mean_square(graph, centered, axes), 1, settings.eps)
    y = graph.add_node("Div", centered, graph.add_node("Sqrt", batch_variance))
    y = graph.add_node("Mul", y, align_operand(graph, scale, 1, x))
    return graph.add_node("Add", y, align_operand(graph, bias, 1, x))


def translate_mvn(context: LayerContext) -> Tensor:
    graph, x, settings = context.graph, context.bottom, context.layer.mvn_param
    if x.rank < 4:  # As in Caffe, the top always has four axes.
        x = graph.add_node("Unsqueeze", x, range(x.rank, 4))
    axes = [1, 2, 3] if settings.across_channels else [2, 3]
    centered = _subtract_mean(graph, x, axes)
    if not settings.normalize_variance:
        return centered
    deviation = graph.add_node("Sqrt", _compute_mean_square(graph, centered, axes))
    return graph.add_node("Div", centered, add_affine(graph, deviation, 1, settings.eps))


def translate_normalize(context: LayerContext) -> Tensor:
    graph, x, settings = context.graph, context.bottom, context.layer.norm_param
    axes = list(range(1, x.rank)) if settings.across_spatial else [1]
    energy = graph.add_node("ReduceSum", graph.add_node("Mul", x, x), axes)
    y = graph.add_node("Div", x, graph.add_node("Sqrt", add_affine(graph, energy, 1, settings.eps)))
    (scale,) = context.add_weights("scale")
    return graph.add_node("Mul", y, align_operand(graph, scale, 1, x))


def _subtract_mean(graph: Graph, x: Tensor, axes: list[int]) -> Tensor:
    return graph.add_node("Sub", x, graph.add_node("ReduceMean", x, axes=axes))


def _compute_mean_square(graph: Graph, x: Tensor, axes: list[int]) -> Tensor:
    return graph.add_node("ReduceMean", graph.add_node("Mul", x, x), axes=axes)
