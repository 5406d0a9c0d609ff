"""Checks that a model's output fits the data set's target."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import activations, layers
from numpy.typing import NDArray

from datatools.core.manifest import Shape
from datatools.core.targets import TargetSpec
from trainer.errors import RecipeError
from trainer.models import graph
from trainer.models.output_activations import find_output_activation
from trainer.tasks.heads import is_binary_output

_BOUNDED_ACTIVATIONS = (
    *(activations.relu, activations.relu6, activations.softplus),
    *(activations.exponential, activations.tanh),
)


def resolve_output_activation(
    model: keras.Model, input_shape: Shape, target: TargetSpec, output_count: int
) -> str:
    """Return `linear`, `softmax` or `sigmoid`: the activation that `model` ends in.

    Raises:
        RecipeError: The activation does not fit the target.
    """
    activation: str = find_output_activation(model, input_shape)
    if target.type == "regression":
        if activation != "linear" or _has_bounded_output(model):
            raise RecipeError(
                "the model ends in an activation, but it must predict standardised regression "
                "targets, which can have any value; remove the last layer's activation"
            )
    elif target.type == "multilabel" or is_binary_output(target, output_count):
        if activation == "softmax":
            subject = "a model with one output" if target.is_class else "a multilabel target"
            raise RecipeError(
                f"the model ends in a softmax, but {subject} needs logits or a sigmoid; "
                "remove the softmax"
            )
    elif activation == "sigmoid":
        raise RecipeError(
            "the model ends in a sigmoid, but single-label classification needs logits or a "
            "softmax; remove the sigmoid. Two classes may use a sigmoid with one output."
        )
    return activation


def validate_output_shape(
    output_shape: tuple[int, ...],
    target: TargetSpec,
    labels_by_split: Mapping[str, NDArray[np.int32]],
) -> None:
    """Check that `output_shape` is (samples, K), with an output for every label, tag or value.

    Raises:
        RecipeError: The output has another rank or size, or a label is out of range.
    """
    if not target.is_class:
        if tuple(output_shape[1:]) != (len(target.names),):
            raise RecipeError(
                f"the model's output for one image has the shape {output_shape[1:]}, but the "
                f"{target.type} target needs ({len(target.names)},). Size the last layer with the "
                "model function's second argument."
            )
        return
    if len(output_shape) != 2:
        raise RecipeError(
            f"the model's output for one image has the shape {output_shape[1:]}, "
            "but it must be one score for each class"
        )
    output_count = 2 if is_binary_output(target, output_shape[1]) else output_shape[1]
    for split, labels in labels_by_split.items():
        min_label, max_label = labels.min(), labels.max()
        if min_label < 0 or max_label >= output_count:
            raise RecipeError(
                f"the {split} labels run from {min_label} to {max_label} but the model has "
                f"{output_count} outputs (0 to {output_count - 1})"
            )


def _has_bounded_output(layer: keras.Layer) -> bool:
    if graph.is_graph_model(layer):
        return _has_bounded_output(layer.layers[-1])
    activation = getattr(layer, "activation", None)
    return isinstance(layer, layers.ReLU) or activation in _BOUNDED_ACTIVATIONS
