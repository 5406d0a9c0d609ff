"""Builds a model from a model function and a seed, and validates it against the input shape."""

from collections.abc import Callable, Sequence

import keras

from datatools.core.manifest import Shape
from datatools.utils.formatting import format_dimensions
from trainer.compat import keras as keras_compat
from trainer.errors import RecipeError
from trainer.models import graph


def build_model(
    model_function: Callable[[Shape, int], keras.Model],
    input_shape: Shape,
    class_count: int,
    *,
    seed: int,
) -> keras.Model:
    """Seed Keras, call a model function, and validate the model that it returns.

    The layers take the global dtype policy, which `model_function` may change. To prevent that,
    call this inside `dtype_policies.pin_policy`.

    Args:
        model_function: Takes `input_shape` and `class_count`.
        input_shape: The H, W, C of an image after the transforms.
        class_count: The number of classes in the data set.
        seed: Determines the initial weights.

    Returns:
        The built model.

    Raises:
        RecipeError: The result is not a Keras model, does not accept `input_shape`, is deeper
            than `graph.MAX_DEPTH`, or has no trainable weights.
    """
    graph.raise_recursion_limit()
    keras.utils.set_random_seed(int(seed))
    try:
        model = model_function(input_shape, class_count)
        if not isinstance(model, keras.Model):
            raise RecipeError(f"the recipe's model function returned {model!r}, not a Keras model")
        if not model.built:
            model(keras.Input(input_shape))
    except RecursionError as error:
        if not keras_compat.is_graph_recursion_error(error):
            raise  # The recursion is in the recipe's code.
        raise _make_depth_error() from None
    except ValueError as error:
        if not keras_compat.is_input_too_small_error(error):
            raise
        raise RecipeError(
            f"{_format_shape(input_shape)} images are too small for the model. {error}"
        ) from None
    if graph.measure_depth(model) > graph.MAX_DEPTH:
        raise _make_depth_error()
    _require_input_shape(model, input_shape)
    if not model.trainable_variables:
        raise RecipeError("the model has no trainable weights")
    return model


def _require_input_shape(model: keras.Model, input_shape: Shape) -> None:
    for model_shape in [tensor.shape[1:] for tensor in getattr(model, "inputs", [])]:
        if len(model_shape) != 3 or any(
            model_size not in (None, size)
            for model_size, size in zip(model_shape, input_shape, strict=True)
        ):
            raise RecipeError(
                f"the model takes {_format_shape(model_shape)} but the images are "
                f"{_format_shape(input_shape)}"
            )


def _make_depth_error() -> RecipeError:
    return RecipeError(
        f"the model has a chain of more than {graph.MAX_DEPTH:,} layers, which is the limit. "
        "Use fewer, or group them in nested models."
    )


def _format_shape(shape: Sequence[int | None]) -> str:
    return format_dimensions(size or "any" for size in shape)
