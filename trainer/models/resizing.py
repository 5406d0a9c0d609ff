"""Runs a model on images of another size than it was built for, with the same variables."""

from typing import Any

import keras

from trainer.compat.keras import run_graph
from trainer.errors import RecipeError
from trainer.models.graph import is_graph_model


def scale_model_input(model: keras.Model, scale: float) -> keras.Model:
    """Return a model that resizes its images by `scale`, and then applies the layers of `model`.

    Raises:
        RecipeError: The layers do not accept that size, or `model` is a subclassed model.
    """
    if scale == 1:
        return model
    if not is_graph_model(model):
        raise RecipeError("image_scales needs a functional or Sequential model, not a subclass")
    images = keras.Input(model.inputs[0].shape[1:])
    height, width = (max(round(size * scale), 1) for size in images.shape[1:3])
    try:
        outputs = _call_inlined(model, keras.ops.image.resize(images, (height, width)))
    except ValueError as error:
        raise RecipeError(
            f"image_scales has {scale}, but the model does not accept {height}x{width} images. "
            "Use a greater scale, and global pooling in place of Flatten."
        ) from error
    expected_shapes = [tensor.shape for tensor in model.outputs]
    if [tensor.shape for tensor in keras.tree.flatten(outputs)] != expected_shapes:
        raise RecipeError(f"image_scales has {scale}, but the model's output has the images' size")
    return keras.Model(images, outputs)


def _call_inlined(operation: keras.Operation, *args: Any, **kwargs: Any) -> Any:
    """A nested model would reject an input of another size, so its layers are called directly."""
    if is_graph_model(operation):
        return run_graph(operation, args[0], _call_inlined)
    return operation(*args, **kwargs)
