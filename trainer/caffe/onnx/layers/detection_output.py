"""SSD's DetectionOutput: decodes boxes, suppresses overlaps and lists the detections.

Below, N is the batch size, C the number of foreground classes, P the number of priors, and K the
number of candidates in each image and class. Candidates stay in a dense (N, C, K) layout, which is
Caffe's output order, and a mask selects the rows at the end. No tensor is ever empty.
"""

import numpy as np
from onnx import TensorProto

from trainer.caffe.onnx.graph import Graph, Tensor
from trainer.caffe.onnx.layers.context import LayerContext
from trainer.caffe.proto.net_pb2 import DetectionOutput

_ROW_LENGTH = 7
_MIN_SCORE = float(np.finfo(np.float32).min)


def translate_detection_output(context: LayerContext) -> Tensor:
    """Return (1, 1, detections, 7) rows of image, label, score, xmin, ymin, xmax and ymax."""
    graph, settings = context.graph, context.layer.detection_output_param
    labels = np.setdiff1d(np.arange(settings.num_classes), settings.background_label_id)
    scores = graph.add_node("Reshape", context.bottoms[1], [0, -1, settings.num_classes])
    scores = graph.add_node("Transpose", scores, perm=[0, 2, 1])
    scores = graph.add_node("Gather", scores, labels, axis=1)
    scores, prior_indices = _sort_top_k(graph, scores, 2, settings.nms_param.top_k)
    boxes = _decode_boxes(context, prior_indices, labels)
    is_kept = _suppress_overlaps(context, boxes, scores)
    if settings.keep_top_k > -1:
        is_kept = _keep_best_per_image(graph, is_kept, scores, settings.keep_top_k)
    return _list_detections(graph, is_kept, labels, scores, boxes)


def _sort_top_k(graph: Graph, x: Tensor, axis: int, count: int) -> list[Tensor]:
    """Return the largest `count` values along `axis` (all if negative), and their indices."""
    size = graph.add_sizes(x, axis, axis + 1)
    if count > -1:
        size = graph.add_node("Min", size, [count])
    return graph.add_multi_output_node("TopK", 2, x, size, axis=axis)


def _decode_boxes(context: LayerContext, prior_indices: Tensor, labels: np.ndarray) -> Tensor:
    """Return the corners of the (N, C, K) candidates, as (N, C, K, 4)."""
    graph, settings = context.graph, context.layer.detection_output_param
    locations, _, priors = context.bottoms[:3]
    priors = graph.add_node("Reshape", graph.add_slice(priors, 0, 0, 1), [2, -1, 4])
    corners, variances = (
        graph.add_node("Gather", graph.add_node("Gather", priors, row), prior_indices)
        for row in (0, 1)
    )
    indices = prior_indices
    if not settings.share_location:
        indices = graph.add_node("Mul", indices, settings.num_classes)
        indices = graph.add_node("Add", indices, labels[:, None])
    indices = graph.add_node("Reshape", indices, [0, -1, 1])
    offsets = graph.add_node(
        "GatherElements",
        graph.add_node("Reshape", locations, [0, -1, 4]),
        graph.add_node("Concat", *[indices] * 4, axis=2),
        axis=1,
    )
    offsets = graph.add_node("Reshape", offsets, [0, len(labels), -1, 4])
    if not settings.variance_encoded_in_target:
        offsets = graph.add_node("Mul", offsets, variances)
    boxes = _apply_offsets(graph, corners, offsets, settings.code_type)
    return graph.add_node("Clip", boxes, 0.0, 1.0) if settings.clip else boxes


def _apply_offsets(graph: Graph, corners: Tensor, offsets: Tensor, code_type: int) -> Tensor:
    if code_type == DetectionOutput.CORNER:
        return graph.add_node("Add", corners, offsets)
    starts, stops = _split_pairs(graph, corners)
    sizes = graph.add_node("Sub", stops, starts)
    if code_type == DetectionOutput.CORNER_SIZE:
        sizes = graph.add_node("Concat", sizes, sizes, axis=3)
        return graph.add_node("Add", corners, graph.add_node("Mul", offsets, sizes))
    shifts, log_scales = _split_pairs(graph, offsets)
    centers = graph.add_node("Mul", graph.add_node("Add", starts, stops), 0.5)
    centers = graph.add_node("Add", centers, graph.add_node("Mul", shifts, sizes))
    sizes = graph.add_node("Mul", graph.add_node("Exp", log_scales), sizes)
    half_sizes = graph.add_node("Mul", sizes, 0.5)
    starts, stops = (graph.add_node(operator, centers, half_sizes) for operator in ("Sub", "Add"))
    return graph.add_node("Concat", starts, stops, axis=3)


def _split_pairs(graph: Graph, boxes: Tensor) -> tuple[Tensor, Tensor]:
    return graph.add_slice(boxes, 3, 0, 2), graph.add_slice(boxes, 3, 2, 4)


def _suppress_overlaps(context: LayerContext, boxes: Tensor, scores: Tensor) -> Tensor:
    """Return an (N, C * K) mask: 1 for the candidates that pass the threshold and suppression."""
    graph, settings = context.graph, context.layer.detection_output_param
    is_confident = _to_float(
        graph, graph.add_node("Greater", scores, settings.confidence_threshold)
    )
    # Ranks replace the scores, so that ties are broken alike in every runtime. Rank 0 is never
    # below the threshold, so that the result is not empty.
    candidate_count = graph.add_node("Gather", graph.add_node("Shape", scores), 2)
    ranks = _to_float(graph, graph.add_node("Range", 0, candidate_count, 1))
    priorities = graph.add_node(
        "Mul",
        graph.add_node("Max", is_confident, graph.add_node("Sub", 1.0, ranks)),
        graph.add_node("Sub", _to_float(graph, candidate_count), ranks),
    )
    boxes = _isolate_empty_boxes(graph, boxes, ranks)
    count_vector = graph.add_sizes(scores, 2, 3)
    selected = graph.add_node(
        "NonMaxSuppression",
        graph.add_node("Reshape", boxes, graph.add_node("Concat", [-1], count_vector, [4], axis=0)),
        graph.add_node(
            "Reshape", priorities, graph.add_node("Concat", [-1, 1], count_vector, axis=0)
        ),
        count_vector,
        [settings.nms_param.nms_threshold],
        [0.5],
    )
    group_indices, ranks = (graph.add_node("Gather", selected, column, axis=1) for column in (0, 2))
    flat_indices = graph.add_node("Add", graph.add_node("Mul", group_indices, count_vector), ranks)
    is_kept = _restrict_mask(graph, graph.add_node("Reshape", is_confident, [-1]), flat_indices, 0)
    row_shape = graph.add_node("Concat", graph.add_sizes(scores, 0, 1), [-1], axis=0)
    return graph.add_node("Reshape", is_kept, row_shape, shape=(scores.shape[0], None))


def _isolate_empty_boxes(graph: Graph, boxes: Tensor, ranks: Tensor) -> Tensor:
    """Replace each box that has no area by a distinct unit box far outside the image.

    In Caffe such a box overlaps nothing. ONNX would swap inverted corners, and OpenCV lets two
    empty boxes suppress each other.
    """
    starts, stops = _split_pairs(graph, boxes)
    min_sizes = graph.add_node("ReduceMin", graph.add_node("Sub", stops, starts), axes=[3])
    shifts = graph.add_node("Mul", graph.add_node("Unsqueeze", ranks, [1]), 2.0)
    substitutes = graph.add_node("Add", shifts, [1000.0, 1000.0, 1001.0, 1001.0])
    return graph.add_node("Where", graph.add_node("Greater", min_sizes, 0.0), boxes, substitutes)


def _keep_best_per_image(graph: Graph, is_kept: Tensor, scores: Tensor, count: int) -> Tensor:
    scores = graph.add_node("Flatten", scores, axis=1)
    scores = graph.add_node("Where", graph.add_node("Greater", is_kept, 0.0), scores, _MIN_SCORE)
    return _restrict_mask(graph, is_kept, _sort_top_k(graph, scores, 1, count)[1], 1)


def _restrict_mask(graph: Graph, mask: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Return `mask` with zeros everywhere except at `indices` along `axis`."""
    values = graph.add_node("GatherElements", mask, indices, axis=axis)
    zeros = graph.add_node("Mul", mask, 0.0)
    return graph.add_node("ScatterElements", zeros, indices, values, axis=axis)


def _list_detections(
    graph: Graph, is_kept: Tensor, labels: np.ndarray, scores: Tensor, boxes: Tensor
) -> Tensor:
    batch_size = graph.add_node("Gather", graph.add_node("Shape", scores), 0)
    image_indices = _to_float(graph, graph.add_node("Range", 0, batch_size, 1))
    image_indices = graph.add_node("Reshape", image_indices, [-1, 1])
    scores = graph.add_node("Unsqueeze", scores, [3])
    zeros = graph.add_node("Mul", scores, 0.0)
    columns = (
        graph.add_node("Add", zeros, graph.add_node("Unsqueeze", image_indices, [2, 3])),
        graph.add_node("Add", zeros, labels[:, None, None].astype(np.float32)),
    )
    rows = graph.add_node("Concat", *columns, scores, boxes, axis=3)
    rows = graph.add_node("Reshape", rows, [-1, _ROW_LENGTH])
    is_kept = graph.add_node("Reshape", is_kept, [-1])

    # If nothing is kept, Caffe gives each image a row of its index followed by -1.
    is_index_column = np.eye(1, _ROW_LENGTH)
    placeholders = graph.add_node("Mul", image_indices, is_index_column)
    placeholders = graph.add_node("Add", placeholders, is_index_column - 1)
    is_empty = graph.add_node("Sub", 1.0, graph.add_node("ReduceMax", is_kept))
    image_zeros = graph.add_node("Reshape", graph.add_node("Mul", image_indices, 0.0), [-1])
    mask = graph.add_node("Concat", is_kept, graph.add_node("Add", image_zeros, is_empty), axis=0)
    rows = graph.add_node("Concat", rows, placeholders, axis=0)
    rows = graph.add_node("Gather", rows, graph.add_node("NonZero", mask))
    return graph.add_node("Reshape", rows, [1, 1, -1, _ROW_LENGTH], shape=(1, 1, None, _ROW_LENGTH))


def _to_float(graph: Graph, x: Tensor) -> Tensor:
    return graph.add_node("Cast", x, to=TensorProto.FLOAT)
