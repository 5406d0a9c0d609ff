"""Adapts a recipe's `loss`, a Keras loss or a function, to a head's targets and scores."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import keras
import numpy as np
from keras import ops

from trainer.compat.keras import get_load_error_reason
from trainer.errors import RecipeError
from trainer.models import graph
from trainer.models.logits import Tensor
from trainer.tasks.heads import Head, RegressionHead, SoftmaxHead

LossFunction = Callable[[Tensor, Tensor], Tensor]

# The Keras losses that are meaningless for standardised values, by a part of their name.
_SCALE_DEPENDENT_LOSSES = ("percentage", "logarithmic", "poisson", "cosine", "kl_divergence")


@dataclass(frozen=True)
class CustomLoss:
    """Maps a batch's targets and scores to N losses.

    Attributes:
        function: Takes `y_true` and `y_pred`.
        head: The source of the targets and scores.
        is_activated: Whether `function` takes probabilities or own units, in place of scores.
        takes_labels: Whether `y_true` is N class indices, in place of the dense targets.
    """

    function: LossFunction
    head: Head
    is_activated: bool
    takes_labels: bool = False

    def __call__(self, targets: Tensor, scores: Tensor) -> Tensor:
        losses = self.call_function(targets, scores)
        if not losses.shape:  # the mean of the batch
            return losses + ops.zeros_like(scores[:, 0])
        return ops.mean(losses, tuple(range(1, len(losses.shape)))) if losses.shape[1:] else losses

    def call_function(self, targets: Tensor, scores: Tensor) -> Tensor:
        """Return the float32 result of `function`, whatever its shape."""
        if self.is_activated:
            scores = self.head.activate(scores)
            if isinstance(self.head, RegressionHead):
                targets = self.head.destandardize(targets)
        return ops.cast(self.function(targets, scores), "float32")


def get_keras_loss(loss: object) -> Any:
    """Return the Keras loss that `loss` names, or `loss` itself if it is callable.

    Raises:
        RecipeError: It is neither.
    """
    try:
        return keras.losses.get(loss)
    except ValueError, TypeError:
        raise RecipeError(
            'loss must be a Keras loss, its name such as "mean_squared_error", or a function of '
            f"(y_true, y_pred), not {loss!r}"
        ) from None


def resolve_loss(loss: object, head: Head, *, has_soft_targets: bool) -> CustomLoss | None:
    """Adapt a recipe's `loss` to `head`, and check it on a small batch.

    Args:
        loss: The recipe's field.
        head: The run's head.
        has_soft_targets: Whether the recipe has label smoothing or mixes targets.

    Returns:
        The loss, or None for the head's default loss.

    Raises:
        RecipeError: The loss does not fit the targets or the recipe's other fields.
    """
    if loss is None:
        return None
    keras_loss = get_keras_loss(loss)
    function = keras_loss.call if isinstance(keras_loss, keras.Loss) else keras_loss
    inner_function = getattr(keras_loss, "fn", getattr(keras_loss, "func", keras_loss))
    name = getattr(inner_function, "__name__", type(inner_function).__name__)
    label_formats: tuple[Literal["labels", "dense"], ...] = ("labels", "dense")
    if inspect.isfunction(inner_function) and graph.is_builtin_module(inner_function.__module__):
        _require_matching_target(name, head)
        if name == "sparse_categorical_crossentropy" and has_soft_targets:
            return None  # the default is this loss, for soft targets too
        label_formats = ("labels",) if name.startswith("sparse") else ("dense",)
        if isinstance(head, RegressionHead):
            is_activated = any(part in name for part in _SCALE_DEPENDENT_LOSSES)
        elif isinstance(keras_loss, keras.Loss):
            is_activated = not ("hinge" in name or keras_loss.get_config().get("from_logits"))
        elif "from_logits" in inspect.signature(function).parameters:
            function, is_activated = partial(function, from_logits=True), False
        else:
            is_activated = "hinge" not in name
    else:  # as in Keras, it gets what the model returns
        is_activated = head.activation != "linear"
    if not isinstance(head, SoftmaxHead):
        label_formats = ("dense",)
    custom_loss = _select_label_format(
        CustomLoss(function, head, is_activated), label_formats, name
    )
    if custom_loss.takes_labels and has_soft_targets:
        raise RecipeError(
            f"the loss {name} takes class indices, so it cannot use the soft targets of "
            "label_smoothing, MixUp or CutMix. Remove those, or use a loss that takes one-hot rows."
        )
    return custom_loss


def _require_matching_target(name: str, head: Head) -> None:
    is_softmax_loss = "categorical" in name and not isinstance(head, SoftmaxHead)
    if is_softmax_loss or ("binary" in name and isinstance(head, RegressionHead)):
        raise RecipeError(
            f"the loss {name} does not fit a {head.target.type} target with {head.output_count} "
            "model outputs. Choose another loss, or remove `loss` for the default."
        )


def _select_label_format(loss: CustomLoss, label_formats: tuple[str, ...], name: str) -> CustomLoss:
    """Return `loss` with the first of `label_formats` that its function accepts."""
    head = loss.head
    # With another size than the class axis, a function cannot broadcast one against the other.
    sample_count = 4 if head.output_count == 3 else 3
    scores = ops.zeros((sample_count, head.output_count), "float32")
    reasons = []
    for label_format in label_formats:
        loss = replace(loss, takes_labels=label_format == "labels")
        targets = ops.zeros(sample_count, "int32") if loss.takes_labels else scores
        try:
            shape = tuple(loss.call_function(targets, scores).shape)
        except Exception as error:  # the user's function may raise anything
            reasons.append(f"with y_true {np.shape(targets)}, {get_load_error_reason(error)}")
            continue
        if shape[:1] not in ((), (sample_count,)):
            reasons.append(f"with y_true {np.shape(targets)}, it returns the shape {shape}")
        elif head.class_weights is not None and not (shape and head.target.is_class):
            raise RecipeError(
                f"class_weights cannot apply to the loss {name}, since it does not return one "
                "value for each sample of one class. Remove class_weights, or weight in the loss."
            )
        else:
            return loss
    raise RecipeError(
        f"the loss {name} must return one value for each sample, but fails for y_pred "
        f"{tuple(scores.shape)}: {'; '.join(reasons)}"
    )
