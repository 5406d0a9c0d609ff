"""Reduction and ArgMax."""

from onnx import TensorProto

from trainer.caffe.onnx.graph import Graph, Tensor
from trainer.caffe.onnx.layers.context import LayerContext, add_affine
from trainer.caffe.onnx.layers.reshaping import flatten_axes

_BEFORE_START_OF_AXIS = -(2**31) + 1


def translate_reduction(context: LayerContext) -> Tensor:
    graph, x, settings = context.graph, context.bottom, context.layer.reduction_param
    axes = list(range(settings.axis % x.rank, x.rank))
    if settings.operation == settings.MEAN:
        y = graph.add_node("ReduceMean", x, axes=axes, keepdims=0)
    elif settings.operation == settings.SUM:
        y = graph.add_node("ReduceSum", x, axes, keepdims=0)
    else:
        operator = "ReduceL1" if settings.operation == settings.ASUM else "ReduceSumSquare"
        y = graph.add_node(operator, x, axes=axes, keepdims=0)
    return add_affine(graph, y, settings.coeff)


def translate_argmax(context: LayerContext) -> Tensor:
    graph, x, settings = context.graph, context.bottom, context.layer.argmax_param
    top_k = settings.top_k
    if settings.HasField("axis"):
        find_top = _find_top_values if settings.out_max_val else _find_top_indices
        return find_top(graph, x, settings.axis % x.rank, top_k)
    rows = flatten_axes(graph, x, 1, x.rank)
    y = _find_top_indices(graph, rows, 1, top_k)
    if settings.out_max_val:
        y = graph.add_node("Concat", y, _find_top_values(graph, rows, 1, top_k), axis=1)
    return graph.add_node("Reshape", y, [0, 1 + settings.out_max_val, top_k] + [1] * (x.rank - 3))


def _find_top_values(graph: Graph, x: Tensor, axis: int, count: int) -> Tensor:
    values = graph.add_multi_output_node("TopK", 2, x, [count], axis=axis)[0]
    values.shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    return values


def _find_top_indices(graph: Graph, x: Tensor, axis: int, count: int) -> Tensor:
    """Return the indices as floats. Caffe breaks ties in favor of the higher index."""
    if count == 1:
        indices = graph.add_node("ArgMax", x, axis=axis, select_last_index=1)
    else:
        flipped = graph.add_node("Slice", x, [-1], [_BEFORE_START_OF_AXIS], [axis], [-1])
        indices = graph.add_multi_output_node("TopK", 2, flipped, [count], axis=axis)[1]
        last_index = graph.add_node("Sub", graph.add_sizes(x, axis, axis + 1), [1])
        indices = graph.add_node("Sub", last_index, indices)
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    return graph.add_node("Cast", indices, to=TensorProto.FLOAT, shape=shape)
