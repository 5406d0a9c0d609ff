"""The classification objective, and the checks on a classifier's model and data."""

from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image

import datatools
from tests.support.recipes import create_dense_head_recipe, create_pooled_head_recipe, log_softmax
from tests.support.training import read_split_arrays
from trainer import RecipeError
from trainer.experiments.recipe_task import build_recipe_task
from trainer.models import graph


def test_label_smoothing_applies_in_training_and_flips_in_evaluation(data):
    recipe = create_dense_head_recipe(label_smoothing=0.2, test_flips=True, class_weights=[2] * 10)
    task = build_recipe_task(recipe, data)
    (images, labels), (kernel, _) = read_split_arrays(data, "test"), task.model.get_weights()
    batch, indices = {"image": images, "label": labels}, np.arange(5)
    logits, flipped_logits = (
        view.reshape(5, -1) / 64 @ kernel for view in (images, images[:, :, ::-1])
    )
    log_probabilities = log_softmax(logits)
    expected = -2 * (0.8 * log_probabilities[indices, labels] + 0.2 * log_probabilities.mean(1))
    np.testing.assert_allclose(task.objective(task.model, batch, True)["loss"], expected, 1e-4)
    expected = -log_softmax((logits + flipped_logits) / 2)[indices, labels]
    loss = task.objective(task.model, batch, False)["loss"]
    np.testing.assert_allclose(loss, expected, atol=1e-4)


def test_dataset_with_one_class_is_rejected():
    Path("photos/cat").mkdir(parents=True)
    for index in range(4):
        Image.new("L", (4, 4), index).save(f"photos/cat/{index}.png")
    with pytest.raises(RecipeError, match=r'has the class "cat", but .* at least two classes'):
        build_recipe_task(create_pooled_head_recipe(), datatools.convert("photos"))


def test_model_deeper_than_default_recursion_limit_is_built(data):
    recipe = create_pooled_head_recipe(*[layers.Identity] * 1500)
    assert graph.measure_depth(build_recipe_task(recipe, data).model) == 1502


def test_model_deeper_than_max_depth_is_rejected(data, monkeypatch):
    monkeypatch.setattr(graph, "MAX_DEPTH", 10)
    with pytest.raises(RecipeError, match="more than 10 layers"):
        build_recipe_task(create_pooled_head_recipe(*[layers.Identity] * 9), data)


def test_nested_sigmoid_is_rejected(data):
    def build_model(shape, class_count):
        head = keras.Sequential([layers.Flatten(), layers.Dense(class_count, "sigmoid")])
        return keras.Sequential([keras.Input(shape), head, layers.Identity()])

    with pytest.raises(RecipeError, match="ends in a sigmoid"):
        build_recipe_task(replace(create_pooled_head_recipe(), model=build_model), data)
