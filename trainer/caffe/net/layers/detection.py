"""SSD's PriorBox and DetectionOutput. Boxes are xmin, ymin, xmax, ymax, relative to the image."""

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from trainer.caffe.net.blobs import Blob, Tensor, format_shape
from trainer.caffe.net.layers.context import LayerContext
from trainer.caffe.proto.net_pb2 import DetectionOutput, Layer, PriorBox
from trainer.errors import RecipeError

Array = NDArray[Any]


def compute_box_sizes(settings: PriorBox) -> Array:
    """Compute the width and height in pixels of the P prior boxes of one cell, as (P, 2).

    Raises:
        RecipeError: The sizes or the aspect ratios are invalid.
    """
    min_sizes, max_sizes = list(settings.min_size), list(settings.max_size)
    if not min_sizes or len(max_sizes) not in (0, len(min_sizes)):
        raise RecipeError(
            f"expected at least one min_size, and one max_size for each or none, but got "
            f"min_size={min_sizes} and max_size={max_sizes}"
        )
    if min(*min_sizes, *max_sizes, *settings.aspect_ratio, 1) <= 0:
        raise RecipeError(
            f"min_size={min_sizes}, max_size={max_sizes} and "
            f"aspect_ratio={list(settings.aspect_ratio)} must be positive"
        )
    ratios = [1.0]
    for ratio in settings.aspect_ratio:
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio] if settings.flip else [ratio]
    sizes = []
    for index, size in enumerate(min_sizes):
        sizes.append((size, size))
        if max_sizes:
            side = math.sqrt(size * max_sizes[index])
            sizes.append((side, side))
        sizes += [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios[1:]]
    return np.array(sizes, np.float32)


def build_prior_box(context: LayerContext) -> list[Blob]:
    settings = context.layer.prior_box_param
    (height, width), image_size = (blob.require_nchw()[2:] for blob in context.bottoms)
    image_height = settings.img_h or settings.img_size or image_size[0]
    image_width = settings.img_w or settings.img_size or image_size[1]
    step_x = settings.step_w or settings.step or image_width / width
    step_y = settings.step_h or settings.step or image_height / height
    cells = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).reshape(-1, 1, 2)
    centers, radii = (cells + settings.offset) * (step_x, step_y), compute_box_sizes(settings) / 2
    boxes = np.concatenate([centers - radii, centers + radii], -1)
    boxes /= (image_width, image_height) * 2
    if len(variance := list(settings.variance) or [0.1]) not in (1, 4):
        raise RecipeError(f"variance={variance} must have one value or four")
    rows = [boxes.clip(0, 1) if settings.clip else boxes, np.broadcast_to(variance, boxes.shape)]
    priors = np.array(rows, np.float32).reshape(1, 2, -1)
    # A Keras graph has no constant nodes, so the priors are added to a zero from the bottom.
    zero = ops.zeros_like(context.bottom.tensor[:1, :1, :1, 0])
    return [Blob(zero + priors, priors.shape)]


def validate_detection_output(layer: Layer) -> Iterator[str]:
    """Yield the unsupported settings of a DetectionOutput layer."""
    if (eta := layer.detection_output_param.nms_param.eta) != 1:
        yield f"eta: {eta:g}"


def build_detection_output(context: LayerContext) -> list[Blob]:
    settings = context.layer.detection_output_param
    locations, scores, priors = context.bottoms[:3]
    batch_size, prior_count = locations.shape[0], math.prod(priors.shape[2:]) // 4
    location_count = 4 * (1 if settings.share_location else settings.num_classes)
    if (
        priors.shape[1:2] != (2,)
        or math.prod(locations.shape[1:]) != prior_count * location_count
        or math.prod(scores.shape) != batch_size * prior_count * settings.num_classes
    ):
        shapes = ", ".join(format_shape(blob.shape) for blob in (locations, scores, priors))
        raise RecipeError(
            f"with num_classes={settings.num_classes}, expected bottoms of shapes (N, "
            f"{location_count}*P), (N, {settings.num_classes}*P), (1, 2, 4*P), but got {shapes}"
        )
    inputs = [blob.to_caffe_order() for blob in (locations, scores, priors)]
    detections = _Detections(settings)(inputs)
    return [Blob(detections, (1, 1, detections.shape[1] or 1, 7))]


class _Detections(keras.Layer):
    """Runs in NumPy, and so only eagerly: the number of detections depends on the values."""

    def __init__(self, settings: DetectionOutput) -> None:
        super().__init__()
        self.settings = settings

    def call(self, inputs: list[Tensor]) -> Tensor:
        rows = compute_detections(self.settings, *map(ops.convert_to_numpy, inputs))
        return ops.convert_to_tensor(rows[None, :, :, None])

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (1, None, 7, 1)


def compute_detections(
    settings: DetectionOutput, locations: Array, scores: Array, priors: Array
) -> Array:
    """Decode the boxes, and suppress those that overlap a better one of their class.

    Args:
        settings: The layer's `detection_output_param`.
        locations: For each image, the offsets from the P prior boxes.
        scores: For each image, P times `num_classes` scores.
        priors: (1, 2, 4 * P), the prior boxes and their variances.

    Returns:
        Rows of image index, label, score and box, by image, label and descending score. If there
        is no detection at all, each image has one row, of its index and six times -1.
    """
    prior_boxes, variances = priors[0].reshape(2, -1, 1, 4)
    batch_size, prior_count = len(locations), len(prior_boxes)
    offsets = locations.reshape(batch_size, prior_count, -1, 4)
    if not settings.variance_encoded_in_target:
        offsets = offsets * variances
    boxes = _decode_boxes(settings.code_type, offsets, prior_boxes)
    boxes = boxes.clip(0, 1) if settings.clip else boxes
    rows_by_image = []
    for image_index, image_scores in enumerate(scores.reshape(batch_size, prior_count, -1)):
        detections = []
        for label, class_scores in enumerate(image_scores.T):
            if label != settings.background_label_id:
                class_boxes = boxes[image_index, :, 0 if settings.share_location else label]
                detections += [
                    (image_index, label, class_scores[index], *class_boxes[index])
                    for index in _suppress_overlaps(settings, class_boxes, class_scores)
                ]
        rows = np.array(detections, np.float32).reshape(-1, 7)
        rows_by_image.append(rows[np.sort(_select_top(rows[:, 2], settings.keep_top_k))])
    if any(map(len, rows_by_image)):
        return np.concatenate(rows_by_image)
    return np.array([[index] + [-1] * 6 for index in range(batch_size)], np.float32)


def _decode_boxes(code_type: int, offsets: Array, priors: Array) -> Array:
    if code_type == DetectionOutput.CORNER:
        return np.asarray(priors + offsets)
    prior_sizes = priors[..., 2:] - priors[..., :2]
    if code_type == DetectionOutput.CORNER_SIZE:
        return np.asarray(priors + offsets * np.tile(prior_sizes, 2))
    centers = (priors[..., :2] + priors[..., 2:]) / 2 + offsets[..., :2] * prior_sizes
    radii = np.exp(offsets[..., 2:]) * prior_sizes / 2
    return np.concatenate([centers - radii, centers + radii], -1)


def _select_top(scores: Array, count: int) -> Array:
    """Return the indices of the `count` highest scores in order, or of all if it is negative."""
    return np.argsort(-scores, kind="stable")[: count if count >= 0 else None]


def _suppress_overlaps(settings: DetectionOutput, boxes: Array, scores: Array) -> Iterator[int]:
    """Yield the indices that greedy non-maximum suppression keeps, by descending score."""
    candidates = np.flatnonzero(scores > settings.confidence_threshold)
    candidates = candidates[_select_top(scores[candidates], settings.nms_param.top_k)]
    areas = (boxes[:, 2:] - boxes[:, :2]).clip(0).prod(1)
    while candidates.size:
        best, candidates = candidates[0], candidates[1:]
        yield best
        lower = np.maximum(boxes[best, :2], boxes[candidates, :2])
        upper = np.minimum(boxes[best, 2:], boxes[candidates, 2:])
        intersections = (upper - lower).clip(0).prod(1)
        unions = areas[best] + areas[candidates] - intersections
        overlaps = np.divide(intersections, unions, np.zeros_like(unions), where=unions > 0)
        candidates = candidates[overlaps <= settings.nms_param.nms_threshold]
