"""A global Keras policy chooses the precision, and reaches neither the model nor the process."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import layers, ops

import trainer
from tests.support.training import LINEAR_RECIPE, write_recipe
from trainer import RecipeError
from trainer.experiments.recipe_task import build_recipe_task
from trainer.models import graph
from trainer.models.dtype_policies import convert_to_float32, scope_policy

SET_POLICY = 'keras.mixed_precision.set_global_policy("{}")\n'
RECIPE_INSERTERS = {
    "top": lambda line: LINEAR_RECIPE.replace("def linear", line + "def linear"),
    "end": lambda line: LINEAR_RECIPE + line,
    "function": lambda line: LINEAR_RECIPE.replace("    layers = ", f"    {line}    layers = "),
}


def get_compute_dtypes(model):
    return {layer.compute_dtype for layer in graph.list_all_layers(model)}


@pytest.mark.parametrize("policy", ["mixed_float16", "bfloat16", "float32"])
@pytest.mark.parametrize("position", RECIPE_INSERTERS)
def test_policy_in_a_recipe_becomes_the_precision(data, position, policy):
    recipe = trainer.load(write_recipe(RECIPE_INSERTERS[position](SET_POLICY.format(policy))))
    task = build_recipe_task(recipe, data)
    assert task.precision == policy.removeprefix("mixed_")
    assert get_compute_dtypes(task.model) == {"float32"}
    with scope_policy("mixed_bfloat16"):  # as an engine does for an explicit --precision
        assert task.rebuild_model().layers[-1].dtype_policy.name == "mixed_bfloat16"
    assert keras.config.dtype_policy().name == "float32"


def test_policy_of_the_calling_program_becomes_the_precision(data):
    recipe = trainer.load(write_recipe(LINEAR_RECIPE))
    assert build_recipe_task(recipe, data).precision is None
    with scope_policy("mixed_float16"):
        task = build_recipe_task(recipe, data)
        assert keras.config.dtype_policy().name == "mixed_float16"
    assert (task.precision, get_compute_dtypes(task.model)) == ("float16", {"float32"})


def test_policy_trains_to_the_same_bits_as_the_option(data):
    source = RECIPE_INSERTERS["top"](SET_POLICY.format("mixed_bfloat16"))
    run = trainer.run(write_recipe(source, "policy.py"))
    expected = trainer.run(write_recipe(LINEAR_RECIPE), precision="bfloat16")
    assert (run.engine["precision"], run.weights_sha256) == ("bfloat16", expected.weights_sha256)


def test_policy_with_no_precision_is_rejected(data):
    recipe = replace(trainer.load(write_recipe(LINEAR_RECIPE)), _dtype_policy="float64")
    with pytest.raises(RecipeError, match='policy is "float64"'):
        build_recipe_task(recipe, data)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "float16"])
def test_converted_model_computes_in_float32(policy):
    with scope_policy(policy):
        inputs = keras.Input((3,))
        hidden = ops.cast(layers.Dense(4)(inputs), policy.removeprefix("mixed_"))
        model = keras.Model(inputs, keras.Sequential([layers.Dense(2)])(hidden))
    first, _, second, _ = (np.float64(array) for array in model.get_weights())
    convert_to_float32(model)
    values = np.random.default_rng(0).random((5, 3), np.float32)
    np.testing.assert_allclose(model(values), values @ first @ second, atol=1e-6)
