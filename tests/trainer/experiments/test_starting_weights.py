"""Initializing a run from `weights`."""

import keras
import numpy as np
import pytest

import trainer
from tests.support.training import LINEAR_RECIPE, STOCHASTIC_RECIPE, write_recipe

BUILTIN_LAYERS_RECIPE = STOCHASTIC_RECIPE.replace(" Noise(),", "")


@pytest.mark.parametrize("source", ["first", "first/model.keras", "out/model.caffemodel"])
def test_weights_load_from_run_keras_file_and_caffemodel(data, source):
    first = trainer.run(write_recipe(BUILTIN_LAYERS_RECIPE), out="first", steps=5)
    trainer.export("first", format="caffe", out="out")
    expected_weights = keras.saving.load_model("first/model.keras").trainable_weights
    second = trainer.run("net.py", weights=source, seed=1, steps=1, overrides={"schedule.base": 0})
    actual_weights = keras.saving.load_model(second.path / "model.keras").trainable_weights
    for actual, expected in zip(actual_weights, expected_weights, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert second.initial_sha256 != first.initial_sha256


def test_head_with_different_shape_is_reported_and_not_loaded(data, capsys):
    trainer.run(write_recipe(STOCHASTIC_RECIPE), out="first", steps=1)
    wider_head_recipe = STOCHASTIC_RECIPE.replace("Dense(classes)", "Dense(12, name='head')")
    trainer.run(write_recipe(wider_head_recipe), weights="first", steps=1)
    stderr = capsys.readouterr().err
    assert "loaded 2 of 3 layers" in stderr
    assert "not loaded: head (it has (196, 12), and the file (196, 10))" in stderr
    with pytest.raises(trainer.RecipeError, match=r"\(Noise\), which this recipe"):
        trainer.run(write_recipe(LINEAR_RECIPE), weights="first")
