"""The objective of a Python recipe, for every kind of target."""

from dataclasses import dataclass

import keras
from keras import ops

from trainer.data.transforms import RandomResizedCrop, Tensor, TransformPipeline
from trainer.models.logits import average_view_logits
from trainer.tasks.base import Objective, Tensors
from trainer.tasks.heads import Head, SoftmaxHead
from trainer.tasks.losses import CustomLoss


@dataclass(frozen=True, kw_only=True)
class SupervisedObjective:
    """An `Objective` that applies the transforms, the model and a loss.

    Attributes:
        pipeline: The transforms.
        head: Interprets the model's outputs, and has the default loss.
        custom_loss: The recipe's `loss`, if it has one.
        label_smoothing: The recipe's field. It applies in training only, as class weights do.
        test_flips: The recipe's field, which applies in evaluation only.
        test_shifts: Likewise.
        outputs_predictions: Whether an evaluation also outputs `predictions` and `targets`.
            For classes, evaluation and unmixed training always output `accuracy`.
    """

    pipeline: TransformPipeline
    head: Head
    custom_loss: CustomLoss | None = None
    label_smoothing: float = 0.0
    test_flips: bool = False
    test_shifts: bool = False
    outputs_predictions: bool = False

    def __call__(self, model: keras.Model, batch: Tensors, training: bool) -> Tensors:
        def compute_scores(images: Tensor) -> Tensor:
            return self.head.compute_scores(model(images, training=training))

        labels, random_values = batch["label"], batch.get("random_values")
        if training and self.pipeline.mixes_targets:
            images, targets = self.pipeline.apply_with_targets(batch, self.head.encode)
            return {"loss": self._compute_dense_loss(targets, compute_scores(images), training)}
        images = self.pipeline(batch["image"], random_values)
        flips, shifts = self.test_flips and not training, self.test_shifts and not training
        scores = average_view_logits(compute_scores, images, flips=flips, shifts=shifts)
        outputs = {"loss": self._compute_loss(labels, scores, training)}
        return outputs | self._compute_metric_inputs(labels, scores, training)

    def _compute_loss(self, labels: Tensor, scores: Tensor, training: bool) -> Tensor:
        head, custom_loss = self.head, self.custom_loss
        is_smoothed = training and self.label_smoothing
        if custom_loss and custom_loss.takes_labels:
            loss = custom_loss(labels, scores)
        elif isinstance(head, SoftmaxHead) and not custom_loss and not is_smoothed:
            loss = ops.sparse_categorical_crossentropy(labels, scores, from_logits=True)
        else:
            return self._compute_dense_loss(head.encode(labels), scores, training)
        if training and head.class_weights is not None:
            return loss * ops.take(head.class_weights, labels)
        return loss

    def _compute_dense_loss(self, targets: Tensor, scores: Tensor, training: bool) -> Tensor:
        weights = self.head.compute_sample_weights(targets) if training else None
        if training and self.label_smoothing:
            targets = self.head.smooth(targets, self.label_smoothing)
        if self.custom_loss:
            loss = self.custom_loss(targets, scores)
        else:
            loss = self.head.compute_loss(targets, scores, training)
        return loss if weights is None else loss * weights

    def _compute_metric_inputs(self, labels: Tensor, scores: Tensor, training: bool) -> Tensors:
        outputs = {}
        if self.head.target.is_class:
            ranking = scores if isinstance(self.head, SoftmaxHead) else self.head.predict(scores)
            outputs["accuracy"] = ops.equal(ops.argmax(ranking, -1), labels)
        if self.outputs_predictions and not training:
            outputs |= {"predictions": self.head.predict(scores), "targets": labels}
        return outputs


def has_resized_crop(objective: Objective) -> bool:
    """Return whether `objective` is a Python recipe's, and applies a `RandomResizedCrop`."""
    transforms = objective.pipeline.transforms if isinstance(objective, SupervisedObjective) else ()
    return RandomResizedCrop in map(type, transforms)
