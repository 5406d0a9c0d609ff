"""Training on smaller images with `image_scales`."""

import keras
import numpy as np
import pytest
from keras import layers

import trainer
from tests.support.training import (
    assert_same_run,
    copy_without_last_checkpoint,
    read_losses,
    write_recipe,
)
from trainer import RecipeError
from trainer.models.resizing import scale_model_input

RECIPE = """
import keras
from keras import layers
from trainer import SGD, Constant, Recipe, Scale

def net(shape, classes):
    stack = [layers.Conv2D(4, 3), layers.GlobalMaxPooling2D(), layers.Dense(classes)]
    return keras.Sequential([keras.Input(shape), *stack])

recipe = Recipe(
    data="cifar10", model=net, transforms=[Scale(1 / 64)], optimizer=SGD(), schedule=Constant(0),
    batch_size=4, steps=6, checkpoint_every=2, interim_evals=0, save_model=False,
)
"""


def test_nested_layers_receive_the_resized_images():
    inner = keras.Sequential([keras.Input((8, 4, 1)), layers.GlobalMaxPooling2D()])
    images = keras.Input((8, 4, 1))
    model = scale_model_input(keras.Model(images, inner(images * 2)), 0.5)
    pixels = np.float32(np.random.default_rng(0).normal(size=(3, 8, 4, 1)))
    block_means = pixels.reshape(3, 4, 2, 2, 2).mean((2, 4))
    np.testing.assert_allclose(model(pixels)[:, 0], 2 * block_means.max((1, 2)), rtol=1e-5)


def test_model_of_a_fixed_size_is_refused():
    model = keras.Sequential([keras.Input((8, 8, 1)), layers.Flatten(), layers.Dense(2)])
    with pytest.raises(RecipeError, match=r"has 0\.5, but the model does not accept 4x4 images"):
        scale_model_input(model, 0.5)


def test_scale_changes_at_its_step_and_resumes(data):
    """At a rate of 0, a step's loss depends only on its batch and its scale."""
    write_recipe(RECIPE)
    for name, scales in {"full": [1], "mixed": [0.5, 1]}.items():
        trainer.run("net.py", out=name, overrides={"image_scales": scales})
    assert (read_losses("full") == read_losses("mixed")).tolist() == [False] * 3 + [True] * 3
    trainer.resume(copy_without_last_checkpoint("mixed", "resumed"))
    assert_same_run("mixed", "resumed")
    assert trainer.reproduce("mixed", steps=4).reproduced
