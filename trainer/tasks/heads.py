"""For each kind of target: how a model's outputs become predictions, and the default loss.

`scores` are N, K logits or standardised values. `labels` are a batch's stored targets, and
`targets` are their dense N, K float32 encoding, which a transform such as MixUp may blend.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from datatools.core.targets import TargetSpec
from trainer.models.logits import Tensor, convert_to_logits


@dataclass(frozen=True)
class Head(ABC):
    """The base class.

    Attributes:
        target: The data set's target.
        activation: What the model ends in: `linear`, `softmax` or `sigmoid`.
        output_count: K, the number of the model's outputs.
        class_weights: The training weight of each class, tag or regression output.
    """

    target: TargetSpec
    activation: str
    output_count: int
    class_weights: NDArray[np.float32] | None = None

    def compute_scores(self, outputs: Any) -> Tensor:
        """Return the model's `outputs` as float32, before their activation."""
        scores = convert_to_logits(outputs, self.activation == "softmax")
        if self.activation == "sigmoid":
            return ops.log(ops.maximum(scores, 1e-30)) - ops.log(ops.maximum(1 - scores, 1e-7))
        return scores

    @abstractmethod
    def activate(self, scores: Tensor) -> Tensor:
        """Return N, K probabilities, or values in the target's own units."""

    def predict(self, scores: Tensor) -> Tensor:
        """Like `activate`, but with one column for each name of the target."""
        return self.activate(scores)

    def encode(self, labels: Tensor) -> Tensor:
        """Return the dense targets of `labels`."""
        return ops.cast(labels, "float32")

    def smooth(self, targets: Tensor, amount: float) -> Tensor:
        """Move `targets` by the fraction `amount` toward the uniform distribution."""
        return targets * (1 - amount) + amount / 2

    @abstractmethod
    def compute_loss(self, targets: Tensor, scores: Tensor, training: bool) -> Tensor:
        """Return the N default losses, before `compute_sample_weights`."""

    def compute_sample_weights(self, targets: Tensor) -> Tensor | None:
        """Return N weights, or None if `class_weights` does not weight whole samples."""
        return None


class SoftmaxHead(Head):
    """One output for each class, with softmax cross-entropy."""

    def activate(self, scores: Tensor) -> Tensor:
        return ops.softmax(scores)

    def encode(self, labels: Tensor) -> Tensor:
        return ops.one_hot(labels, self.output_count, dtype="float32")

    def smooth(self, targets: Tensor, amount: float) -> Tensor:
        amount = ops.convert_to_tensor(amount, "float32")  # rounds as Keras's loss does
        return targets * (1 - amount) + amount / self.output_count

    def compute_loss(self, targets: Tensor, scores: Tensor, training: bool) -> Tensor:
        return ops.categorical_crossentropy(targets, scores, from_logits=True)

    def compute_sample_weights(self, targets: Tensor) -> Tensor | None:
        if self.class_weights is None:
            return None
        # The outputs beyond the data set's classes are never a target.
        return ops.sum(targets[:, : len(self.class_weights)] * self.class_weights, -1)


class BinaryHead(Head):
    """One output for two classes: the logit of the second."""

    def activate(self, scores: Tensor) -> Tensor:
        return ops.sigmoid(scores)

    def predict(self, scores: Tensor) -> Tensor:
        return ops.sigmoid(ops.concatenate([ops.negative(scores), scores], 1))

    def encode(self, labels: Tensor) -> Tensor:
        return ops.cast(labels, "float32")[:, None]

    def compute_loss(self, targets: Tensor, scores: Tensor, training: bool) -> Tensor:
        return ops.binary_crossentropy(targets, scores, from_logits=True)[:, 0]

    def compute_sample_weights(self, targets: Tensor) -> Tensor | None:
        if self.class_weights is None:
            return None
        first_weight, second_weight = self.class_weights.tolist()
        return (1 - targets[:, 0]) * first_weight + targets[:, 0] * second_weight


class MultiLabelHead(Head):
    """One logit for each tag. A class weight multiplies the loss where its tag is present."""

    def activate(self, scores: Tensor) -> Tensor:
        return ops.sigmoid(scores)

    def compute_loss(self, targets: Tensor, scores: Tensor, training: bool) -> Tensor:
        positive_losses = targets * ops.softplus(-scores)
        if training and self.class_weights is not None:
            positive_losses = positive_losses * self.class_weights
        # Summed, so that each logit has the gradient that softmax cross-entropy would give it,
        # and a recipe's learning rate suits any number of tags.
        return ops.sum(positive_losses + (1 - targets) * ops.softplus(scores), -1)


class RegressionHead(Head):
    """One standardised value for each output. A class weight multiplies its output's loss."""

    def activate(self, scores: Tensor) -> Tensor:
        return self.destandardize(scores)

    def destandardize(self, values: Tensor) -> Tensor:
        """Convert standardised `values` to the target's own units."""
        return ops.add(ops.multiply(values, self._get_scale()), self._get_mean())

    def encode(self, labels: Tensor) -> Tensor:
        return (ops.cast(labels, "float32") - self._get_mean()) / self._get_scale()

    def smooth(self, targets: Tensor, amount: float) -> Tensor:
        return targets

    def compute_loss(self, targets: Tensor, scores: Tensor, training: bool) -> Tensor:
        # Huber's gradient is at most 1, like cross-entropy's, so the same learning rates work.
        losses = keras.losses.huber(targets[..., None], scores[..., None])
        if training and self.class_weights is not None:
            losses = losses * self.class_weights
        return ops.mean(losses, -1)

    def _get_mean(self) -> NDArray[np.float32]:
        return np.array(self.target.mean, np.float32)

    def _get_scale(self) -> NDArray[np.float32]:
        return np.array([std or 1 for std in self.target.std], np.float32)


def create_head(
    target: TargetSpec,
    activation: str,
    output_count: int,
    class_weights: NDArray[np.float32] | None = None,
) -> Head:
    """Return the head for a target and a model's output. `Head` documents the arguments."""
    head_type: type[Head] = SoftmaxHead
    if target.type == "regression":
        head_type = RegressionHead
    elif target.type == "multilabel":
        head_type = MultiLabelHead
    elif is_binary_output(target, output_count):
        head_type = BinaryHead
    return head_type(target, activation, output_count, class_weights)


def is_binary_output(target: TargetSpec, output_count: int) -> bool:
    """Return whether a model scores the two classes of `target` with one output."""
    return target.is_class and len(target.names) == 2 and output_count == 1
