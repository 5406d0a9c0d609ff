"""SSD's PriorBox, computed from the sizes of its bottoms."""

import numpy as np
from onnx import TensorProto

from trainer.caffe.net.layers.detection import compute_box_sizes
from trainer.caffe.onnx.graph import Graph, Tensor, is_static
from trainer.caffe.onnx.layers.context import LayerContext

_DEFAULT_VARIANCE = 0.1


def translate_prior_box(context: LayerContext) -> Tensor:
    """Return the corners and the variances of all boxes, as (1, 2, 4 * box count)."""
    graph, (features, image), settings = (
        context.graph,
        context.bottoms,
        context.layer.prior_box_param,
    )
    half_sizes = compute_box_sizes(settings) / 2
    corner_offsets = np.hstack([-half_sizes, half_sizes])
    axis_terms = []
    for axis, suffix, is_coordinate in ((2, "h", [0.0, 1.0] * 2), (3, "w", [1.0, 0.0] * 2)):
        cell_count = _add_float_size(graph, features, axis)
        image_size: Tensor | float = float(getattr(settings, f"img_{suffix}") or settings.img_size)
        image_size = image_size or _add_float_size(graph, image, axis)
        step = getattr(settings, f"step_{suffix}") or settings.step
        step = step or graph.add_node("Div", image_size, cell_count)
        cells = graph.add_node(
            "Add", graph.add_node("Range", 0.0, cell_count, 1.0), settings.offset
        )
        centers = graph.add_node("Mul", cells, step)
        centers = graph.add_node("Reshape", centers, [-1] + [1] * (5 - axis))
        corners = graph.add_node("Div", graph.add_node("Add", centers, corner_offsets), image_size)
        axis_terms.append(graph.add_node("Mul", corners, is_coordinate))
    # The y terms (H, 1, boxes, 4) and the x terms (W, boxes, 4) broadcast to the grid.
    boxes = graph.add_node("Add", *axis_terms)
    if settings.clip:
        boxes = graph.add_node("Clip", boxes, 0.0, 1.0)
    variance = np.broadcast_to(list(settings.variance) or _DEFAULT_VARIANCE, 4)
    variances = graph.add_node("Add", graph.add_node("Mul", boxes, 0.0), variance)
    value_count = None
    if is_static(features.shape[2:]):
        value_count = corner_offsets.size * int(np.prod(features.require_static(2)))
    stacked = graph.add_node("Concat", boxes, variances, axis=0)
    return graph.add_node("Reshape", stacked, [1, 2, -1], shape=(1, 2, value_count))


def _add_float_size(graph: Graph, tensor: Tensor, axis: int) -> Tensor:
    """Return the size of an axis as a float32 scalar."""
    if isinstance(size := tensor.shape[axis], int):
        return graph.add_constant(float(size))
    size_tensor = graph.add_node("Gather", graph.add_node("Shape", tensor), axis)
    return graph.add_node("Cast", size_tensor, to=TensorProto.FLOAT)
