"""Converts a recipe's `class_weights` to an array."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.core.targets import TargetSpec
from trainer.errors import RecipeError
from trainer.utils.validation import require_number


def resolve_class_weights(
    class_weights: object,
    target: TargetSpec,
    train_labels: NDArray[Any],
    output_count: int,
) -> NDArray[np.float32] | None:
    """Convert a recipe's `class_weights` to an array with a weight for each class, tag or output.

    Args:
        class_weights: None, "balanced", a sequence by label, or a mapping by class name.
        target: The data set's target.
        train_labels: The `Records.targets` of the records that are trained on.
        output_count: The number of the model's outputs.

    Returns:
        The weights, or None if `class_weights` is None, or is "balanced" for a regression.

    Raises:
        RecipeError: `class_weights` has the wrong type, length, names or values.
    """
    if class_weights is None:
        return None
    class_names = target.names
    if isinstance(class_weights, str) and class_weights == "balanced":
        if target.type == "regression":  # standardisation balances the outputs
            return None
        if target.type == "multilabel":  # a tag's positives then weigh as much as its negatives
            positive_counts = train_labels.sum(0, dtype=np.float64)
            negative_counts = len(train_labels) - positive_counts
            ratios = negative_counts / np.maximum(positive_counts, 1)
            return np.where(positive_counts * negative_counts, ratios, 1).astype(np.float32)
        counts = np.bincount(train_labels, minlength=output_count)
        balanced = len(train_labels) / (np.count_nonzero(counts) * np.maximum(counts, 1))
        return np.asarray(balanced, np.float32)
    if isinstance(class_weights, Mapping):
        weights_by_name = {str(name): weight for name, weight in class_weights.items()}
        if unknown_names := [name for name in weights_by_name if name not in class_names]:
            raise RecipeError(
                f'class_weights names "{unknown_names[0]}", but the classes are '
                f"{', '.join(class_names)}"
            )
        weights = [weights_by_name.get(name, 1.0) for name in class_names]
    elif isinstance(class_weights, list | tuple | np.ndarray):
        weights = list(class_weights)
    else:
        raise RecipeError(
            f'class_weights must be "balanced", a list or a dict, not {class_weights!r}'
        )
    if len(weights) != len(class_names):
        raise RecipeError(f"there are {len(weights)} class weights for {len(class_names)} classes")
    for weight in weights:
        require_number("a class weight", weight)
    return np.array(weights, np.float32)
