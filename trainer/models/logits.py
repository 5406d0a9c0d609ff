"""Converts a classifier's outputs to logits, with optional test-time augmentation."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from trainer.data.transforms import pad_images
from trainer.errors import RecipeError

Tensor = Any


def get_single_output(outputs: Any) -> Tensor:
    """Return the one tensor in a model's outputs, which may be nested in a list or a dict.

    Raises:
        RecipeError: There are several tensors.
    """
    tensors = keras.tree.flatten(outputs)
    if len(tensors) > 1:
        raise RecipeError(f"the model has {len(tensors)} outputs, but a classifier has one")
    return tensors[0]


def convert_to_logits(outputs: Any, ends_in_softmax: bool) -> Tensor:
    """Return a classifier's output as float32 logits, taking the logarithm of a softmax."""
    scores = ops.cast(get_single_output(outputs), "float32")
    return ops.log(ops.maximum(scores, 1e-30)) if ends_in_softmax else scores


def average_view_logits(
    compute_logits: Callable[[Tensor], Tensor], images: Tensor, *, flips: bool, shifts: bool
) -> Tensor:
    """Average the logits of several views of each image (test-time augmentation).

    Args:
        compute_logits: Maps N, H, W, C images to N, classes logits.
        images: N, H, W, C.
        flips: Whether each view shares its weight equally with its horizontal flip.
        shifts: Whether to add the one-pixel shifts up-left and down-right, with a weight of 1/4
            each, as in airbench.

    Returns:
        N, classes logits.
    """

    def average_flipped_logits(view: Tensor) -> Tensor:
        logits = compute_logits(view)
        return (logits + compute_logits(ops.flip(view, 2))) / 2 if flips else logits

    if not shifts:
        return average_flipped_logits(images)
    padded = pad_images(images, 1, "reflect")
    return (
        average_flipped_logits(images) / 2
        + (average_flipped_logits(padded[:, :-2, :-2]) + average_flipped_logits(padded[:, 2:, 2:]))
        / 4
    )


def are_probabilities(scores: NDArray[Any]) -> bool:
    """Whether each row of `scores` is a probability distribution.

    Runs from version 0.3.0 or earlier recorded no output activation, and detected a softmax so.
    """
    return bool((scores >= 0).all() and np.allclose(scores.sum(1), 1, atol=1e-4))
