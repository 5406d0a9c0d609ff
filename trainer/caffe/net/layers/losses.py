"""Loss layers and Accuracy."""

import math

import numpy as np
from keras import ops

from trainer.caffe.net.blobs import Blob, Tensor, format_shape
from trainer.caffe.net.layers.context import LayerContext
from trainer.caffe.proto.net_pb2 import Accuracy, HingeLoss, Layer, Loss
from trainer.errors import RecipeError

MAX_CROSS_ENTROPY = -math.log(np.finfo(np.float32).tiny)


def is_mean_over_samples(layer: Layer) -> bool:
    """Whether a loss layer's value for a batch is the mean of its values for equal parts."""
    settings = layer.loss_param
    return not settings.HasField("ignore_label") and settings.normalization != Loss.NONE


def resolve_normalization(settings: Loss, default_normalization: int) -> int:
    """Return the mode that `normalization`, or else the older `normalize`, selects."""
    if settings.HasField("normalization"):
        return settings.normalization
    if settings.HasField("normalize"):
        return Loss.VALID if settings.normalize else Loss.BATCH_SIZE
    return default_normalization


def build_softmax_loss(context: LayerContext) -> list[Blob]:
    settings, bottom = context.layer.loss_param, context.bottom
    axis = bottom.normalize_axis(context.layer.softmax_param.axis)
    scores, labels, mask = _flatten_scores_and_labels(bottom, context.bottoms[1], axis, settings)
    losses = ops.sparse_categorical_crossentropy(labels, scores, from_logits=True)
    # Caffe clips the value, but not the gradient. A NaN propagates, so that it stops the run.
    losses = losses - ops.stop_gradient(ops.relu(losses - MAX_CROSS_ENTROPY))
    batch_size = math.prod(bottom.shape[:axis])
    return [Blob(_reduce_losses(losses, mask, settings, Loss.VALID, batch_size), ())]


def build_sigmoid_cross_entropy_loss(context: LayerContext) -> list[Blob]:
    settings, batch_size = context.layer.loss_param, math.prod(context.bottom.shape[:1])
    logits, targets = _flatten_bottom_pair(context)
    targets = ops.stop_gradient(targets)
    mask = _compute_label_mask(ops.cast(targets, "int32"), settings)
    losses = ops.softplus(logits) - logits * targets
    return [Blob(_reduce_losses(losses, mask, settings, Loss.BATCH_SIZE, batch_size), ())]


def build_euclidean_loss(context: LayerContext) -> list[Blob]:
    first, second = _flatten_bottom_pair(context)
    return [Blob(ops.sum(ops.square(first - second)) / (2 * context.bottom.shape[0]), ())]


def build_hinge_loss(context: LayerContext) -> list[Blob]:
    shape = context.bottom.shape[0], math.prod(context.bottom.shape[1:])
    flattened = Blob(context.bottom.to_caffe_order(shape), shape)
    scores, labels, _ = _flatten_scores_and_labels(flattened, context.bottoms[1], 1, Loss())
    margins = ops.relu(1 + scores * (1 - 2 * ops.one_hot(labels, shape[1])))
    losses = ops.square(margins) if context.layer.hinge_loss_param.norm == HingeLoss.L2 else margins
    return [Blob(ops.sum(losses) / shape[0], ())]


def build_contrastive_loss(context: LayerContext) -> list[Blob]:
    settings, labels = context.layer.contrastive_loss_param, context.bottoms[2]
    first, second = _flatten_bottom_pair(context)
    batch_size = context.bottom.shape[0]
    if math.prod(labels.shape) != batch_size:
        raise RecipeError(
            f"expected {batch_size} labels in the third bottom, but its shape is "
            f"{format_shape(labels.shape)}"
        )
    squared_distance = ops.sum(ops.square(first - second), 1)
    if settings.legacy_version:
        dissimilar_losses = ops.relu(settings.margin - squared_distance)
    else:
        # Caffe's gradient divides by the distance plus 1e-4, which keeps it finite at 0.
        distance = ops.sqrt(ops.stop_gradient(squared_distance))
        violation = ops.relu(settings.margin - distance)
        dissimilar_losses = ops.square(violation) - violation / (distance + 1e-4) * (
            squared_distance - ops.stop_gradient(squared_distance)
        )
    is_similar = ops.not_equal(ops.cast(labels.to_caffe_order((batch_size,)), "int32"), 0)
    losses = ops.where(is_similar, squared_distance, dissimilar_losses)
    return [Blob(ops.sum(losses) / (2 * batch_size), ())]


def build_accuracy(context: LayerContext) -> list[Blob]:
    """Build the overall top-k accuracy, and the accuracy of each class."""
    settings, bottom = context.layer.accuracy_param, context.bottom
    axis = bottom.normalize_axis(settings.axis)
    class_count = bottom.shape[axis]
    if not 1 <= settings.top_k <= class_count:
        raise RecipeError(
            f"top_k={settings.top_k} must be between 1 and the number of classes, {class_count}"
        )
    scores, labels, mask = _flatten_scores_and_labels(bottom, context.bottoms[1], axis, settings)
    scores, one_hot = ops.stop_gradient(scores), ops.one_hot(labels, class_count)
    label_scores = ops.sum(scores * one_hot, 1, keepdims=True)
    # Caffe breaks ties in favor of the higher class index.
    wins_ties = ops.greater(np.arange(class_count, dtype="int32"), ops.expand_dims(labels, 1))
    outranks_label = ops.where(wins_ties, scores >= label_scores, scores > label_scores)
    label_ranks = ops.sum(ops.cast(outranks_label, "int32"), 1)
    correct = ops.cast(label_ranks < settings.top_k, "float32") * mask
    class_correct, class_totals = (
        ops.sum(one_hot * ops.expand_dims(values, 1), 0) for values in (correct, mask)
    )
    return [
        Blob(ops.sum(correct) / ops.sum(mask), ()),
        Blob(ops.divide_no_nan(class_correct, class_totals), (class_count,)),
    ]


def _flatten_scores_and_labels(
    score_blob: Blob, label_blob: Blob, class_axis: int, settings: Loss | Accuracy
) -> tuple[Tensor, Tensor, Tensor]:
    """Return scores (P, classes), labels (P,) and the `ignore_label` mask (P,) of P positions."""
    class_count = score_blob.shape[class_axis]
    position_count = math.prod(score_blob.shape) // class_count
    if math.prod(label_blob.shape) != position_count:
        raise RecipeError(
            f"scores of shape {format_shape(score_blob.shape)} with classes on axis={class_axis} "
            f"require {position_count} labels, but the labels have shape "
            f"{format_shape(label_blob.shape)}"
        )
    ignore_label = settings.ignore_label if settings.HasField("ignore_label") else None
    values = [label for label in label_blob.label_values or () if label != ignore_label]
    if values and (min(values) < 0 or max(values) >= class_count):
        raise RecipeError(
            f"the labels range from {min(values):g} to {max(values):g}, but there are "
            f"{class_count} outputs (0 to {class_count - 1})"
        )
    classes_last = ops.moveaxis(score_blob.to_caffe_order(), class_axis, -1)
    scores = ops.reshape(classes_last, (-1, class_count))
    labels = ops.cast(label_blob.to_caffe_order((position_count,)), "int32")
    mask = _compute_label_mask(labels, settings)
    return scores, labels * ops.cast(mask, "int32"), mask


def _compute_label_mask(labels: Tensor, settings: Loss | Accuracy) -> Tensor:
    """Return 0.0 where a label equals `ignore_label`, and 1.0 elsewhere."""
    if settings.HasField("ignore_label"):
        return ops.cast(ops.not_equal(labels, settings.ignore_label), "float32")
    return ops.ones_like(labels, "float32")


def _reduce_losses(
    losses: Tensor, mask: Tensor, settings: Loss, default_normalization: int, batch_size: int
) -> Tensor:
    mode = resolve_normalization(settings, default_normalization)
    if mode == Loss.FULL:
        return ops.mean(losses * mask)
    if mode == Loss.VALID:
        return ops.sum(losses * mask) / ops.maximum(ops.sum(mask), 1)
    return ops.sum(losses * mask) / (batch_size if mode == Loss.BATCH_SIZE else 1)


def _flatten_bottom_pair(context: LayerContext) -> list[Tensor]:
    """Return the first two bottoms, each with shape (batch size, features)."""
    first, second = context.bottoms[:2]
    if (
        first.shape[:1] != second.shape[:1]
        or not first.shape
        or math.prod(first.shape) != math.prod(second.shape)
    ):
        raise RecipeError(
            "expected two bottoms with the same batch size and element count, but got shapes "
            f"{format_shape(first.shape)} and {format_shape(second.shape)}"
        )
    return [
        blob.to_caffe_order((blob.shape[0], math.prod(blob.shape[1:]))) for blob in (first, second)
    ]
