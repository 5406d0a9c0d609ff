"""Loss layers and Accuracy, which a few deploy nets keep. They require static shapes."""

import math

import numpy as np
from onnx import TensorProto

from trainer.caffe.net.layers.losses import MAX_CROSS_ENTROPY, resolve_normalization
from trainer.caffe.onnx.graph import Graph, Tensor
from trainer.caffe.onnx.layers.context import LayerContext, add_affine
from trainer.caffe.proto.net_pb2 import Accuracy, HingeLoss, Loss


def translate_softmax_loss(context: LayerContext) -> Tensor:
    graph, layer = context.graph, context.layer
    scores, one_hot = _align_scores_and_labels(context, layer.softmax_param.axis, layer.loss_param)
    losses = graph.add_node("Neg", graph.add_node("LogSoftmax", scores, axis=1))
    losses = graph.add_node("Min", losses, MAX_CROSS_ENTROPY)
    outer_count, _, inner_count = scores.require_static()
    return _reduce_losses(context, losses, one_hot, Loss.VALID, outer_count, inner_count)


def translate_sigmoid_cross_entropy_loss(context: LayerContext) -> Tensor:
    graph, (logits, targets) = context.graph, _flatten_bottoms(context)
    products = graph.add_node("Mul", logits, targets)
    losses = graph.add_node("Sub", graph.add_node("Softplus", logits), products)
    mask = _compute_label_mask(graph, targets, context.layer.loss_param)
    return _reduce_losses(context, losses, mask, Loss.BATCH_SIZE, *logits.require_static())


def translate_euclidean_loss(context: LayerContext) -> Tensor:
    graph = context.graph
    errors = graph.add_node("Sub", *_flatten_bottoms(context))
    return _sum_per_sample(graph, graph.add_node("Mul", errors, errors), 0.5)


def translate_hinge_loss(context: LayerContext) -> Tensor:
    graph, (scores, labels) = context.graph, _flatten_bottoms(context)
    labels = graph.add_node("Floor", labels)
    one_hot = _compare(graph, "Equal", labels, np.arange(*scores.require_static(1), dtype=float))
    signed_scores = graph.add_node("Mul", scores, add_affine(graph, one_hot, -2, 1))
    losses = graph.add_node("Relu", add_affine(graph, signed_scores, 1, 1))
    if context.layer.hinge_loss_param.norm == HingeLoss.L2:
        losses = graph.add_node("Mul", losses, losses)
    return _sum_per_sample(graph, losses, 1)


def translate_contrastive_loss(context: LayerContext) -> Tensor:
    graph, settings = context.graph, context.layer.contrastive_loss_param
    first, second, labels = _flatten_bottoms(context)
    squares = graph.add_node("ReduceSumSquare", graph.add_node("Sub", first, second), axes=[1])
    distances = squares if settings.legacy_version else graph.add_node("Sqrt", squares)
    violations = graph.add_node("Relu", graph.add_node("Sub", settings.margin, distances))
    if not settings.legacy_version:
        violations = graph.add_node("Mul", violations, violations)
    is_dissimilar = graph.add_node("Less", graph.add_node("Abs", labels), 1.0)
    return _sum_per_sample(graph, graph.add_node("Where", is_dissimilar, violations, squares), 0.5)


def translate_accuracy(context: LayerContext) -> list[Tensor]:
    graph, settings = context.graph, context.layer.accuracy_param
    scores, one_hot = _align_scores_and_labels(context, settings.axis, settings)
    label_scores = graph.add_node("ReduceSum", graph.add_node("Mul", scores, one_hot), [1])
    # Caffe breaks ties in favor of the higher class index.
    is_higher_class = graph.add_node("Sub", graph.add_node("CumSum", one_hot, 1), one_hot)
    wins_tie = graph.add_node(
        "Mul", _compare(graph, "Equal", scores, label_scores), is_higher_class
    )
    outranks = graph.add_node("Add", _compare(graph, "Greater", scores, label_scores), wins_tie)
    is_correct = _compare(graph, "Less", graph.add_node("ReduceSum", outranks, [1]), settings.top_k)
    correct, totals = (
        graph.add_node("ReduceSum", values, [0, 2], keepdims=0)
        for values in (graph.add_node("Mul", one_hot, is_correct), one_hot)
    )
    tops = [graph.add_node("Div", _sum_all(graph, correct), _sum_all(graph, totals))]
    if len(context.layer.top) > 1:
        tops.append(graph.add_node("Div", correct, graph.add_node("Max", totals, 1.0)))
    return tops


def _flatten_bottoms(context: LayerContext) -> list[Tensor]:
    """Return each bottom with the shape (batch size, features)."""
    batch_size = context.bottom.require_static()[0]
    return [context.graph.add_node("Reshape", x, [batch_size, -1]) for x in context.bottoms]


def _align_scores_and_labels(
    context: LayerContext, axis: int, settings: Loss | Accuracy
) -> tuple[Tensor, Tensor]:
    """Return scores and one-hot labels as (outer, classes, inner). Ignored labels are all 0."""
    graph, shape = context.graph, context.bottom.require_static()
    outer_count, class_count = math.prod(shape[:axis]), shape[axis]
    scores = graph.add_node("Reshape", context.bottom, [outer_count, class_count, -1])
    labels = graph.add_node("Reshape", context.bottoms[1], [outer_count, 1, -1])
    labels = graph.add_node("Floor", labels)
    one_hot = _compare(graph, "Equal", labels, np.arange(class_count, dtype=float)[:, None])
    return scores, graph.add_node("Mul", one_hot, _compute_label_mask(graph, labels, settings))


def _compute_label_mask(graph: Graph, labels: Tensor, settings: Loss | Accuracy) -> Tensor:
    if not settings.HasField("ignore_label"):
        return graph.add_constant(np.ones(labels.require_static()), "mask")
    is_ignored = _compare(graph, "Equal", graph.add_node("Floor", labels), settings.ignore_label)
    return graph.add_node("Sub", 1.0, is_ignored)


def _reduce_losses(
    context: LayerContext,
    losses: Tensor,
    mask: Tensor,
    default_normalization: int,
    outer_count: int,
    inner_count: int,
) -> Tensor:
    graph = context.graph
    total = _sum_all(graph, graph.add_node("Mul", losses, mask))
    mode = resolve_normalization(context.layer.loss_param, default_normalization)
    if mode == Loss.VALID:
        return graph.add_node("Div", total, graph.add_node("Max", _sum_all(graph, mask), 1.0))
    divisors: dict[int, int] = {Loss.FULL: outer_count * inner_count, Loss.BATCH_SIZE: outer_count}
    return add_affine(graph, total, 1 / divisors.get(mode, 1))


def _compare(graph: Graph, operator: str, x: Tensor, y: Tensor | np.ndarray | int) -> Tensor:
    """Return 1.0 where the comparison holds, and 0.0 elsewhere."""
    result = graph.add_node(operator, x, float(y) if isinstance(y, int) else y)
    return graph.add_node("Cast", result, to=TensorProto.FLOAT)


def _sum_all(graph: Graph, x: Tensor) -> Tensor:
    return graph.add_node("ReduceSum", x, keepdims=0)


def _sum_per_sample(graph: Graph, losses: Tensor, factor: float) -> Tensor:
    return add_affine(graph, _sum_all(graph, losses), factor / losses.require_static()[0])
