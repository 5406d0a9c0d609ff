"""Evaluation, divergence and rejected recipes in complete runs."""

from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

import trainer
from tests.support.training import LINEAR_RECIPE, invoke_trainer, read_metric_rows, write_recipe
from trainer import RecipeError
from trainer.runs import checkpoints


@pytest.fixture
def linear_recipe(data):
    return write_recipe(LINEAR_RECIPE)


def test_test_split_is_evaluated_once_when_validation_exists(linear_recipe):
    run = trainer.run(linear_recipe, overrides={"validation": 0.2, "eval_every": None})
    assert [row["step"] for row in read_metric_rows(run.path) if "val_loss" in row] == [3, 6]
    assert [row["step"] for row in read_metric_rows(run.path) if "test_loss" in row] == [6]


def test_divergence_retains_last_finite_checkpoint(data):
    diverging_source = LINEAR_RECIPE.replace(
        "Constant(0.1)", "lambda step, steps: 1e30 if step > 4 else 0.1"
    )
    file = write_recipe(diverging_source.replace("SGD()", "SGD(weight_decay=1)"))
    result = invoke_trainer("run", file, "--out=run", "--steps=50", "--set=checkpoint_every=1")
    assert result.exit_code == 1
    assert "diverged" in result.stderr
    run, checkpoint = trainer.open_run("run"), checkpoints.load_latest(Path("run"))
    assert (run.status, run.weights_sha256, checkpoint.step) == ("diverged", None, 6)
    assert all(np.isfinite(array).all() for array in checkpoint.state.values())
    assert read_metric_rows("run")[-1]["step"] == run.step
    assert not Path("run/model.keras").exists()
    assert invoke_trainer("resume", "run").exit_code == 1


def test_non_finite_loss_stops_training_within_a_block(linear_recipe):
    changes = {"schedule.base": 1e30, "optimizer.weight_decay": 1, "log_every": 100}
    with pytest.raises(trainer.DivergedError, match="after step 2"):
        trainer.run(linear_recipe, steps=50, overrides=changes, out="run")
    assert [row["step"] for row in read_metric_rows("run")] == [2]


def build_sequential_factory(*layer_factories):
    return lambda shape, classes: keras.Sequential([layer() for layer in layer_factories])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"model": build_sequential_factory(layers.Flatten, lambda: layers.Dense(3))},
            r"labels run from \d to 9 but the model has 3 outputs \(0 to 2\)",
        ),
        (
            {"model": build_sequential_factory(lambda: keras.Input((28, 28, 1)), layers.Flatten)},
            "the model takes 28x28x1 but the images are 32x32x3",
        ),
        (
            {"model": build_sequential_factory(lambda: layers.Conv2D(1, 40))},
            "32x32x3 images are too small",
        ),
        (
            {"model": build_sequential_factory(lambda: layers.Dense(10))},
            r"has the shape \(32, 32, 10\)",
        ),
        (
            {
                "model": build_sequential_factory(
                    layers.Flatten, lambda: layers.Dense(10, "sigmoid")
                )
            },
            "ends in a sigmoid",
        ),
        ({"patience": 2}, "need a validation split, and never use the test split"),
        ({"model": lambda shape, classes: None}, "returned None"),
        ({"validation": 0.001}, "cannot split 25 records"),
        ({"class_weights": [1, 2]}, "2 class weights for 10 classes"),
        ({"class_weights": {"cow": 2}}, 'names "cow"'),
    ],
)
@pytest.mark.parametrize("command", [trainer.run, trainer.summary])
def test_incompatible_recipe_is_rejected_before_first_step(
    linear_recipe, command, changes, message
):
    with pytest.raises(RecipeError, match=message):
        command(replace(trainer.load(linear_recipe), **changes))
    assert not Path("runs").exists()


def test_class_weights_by_name_equal_those_by_index(linear_recipe):
    by_name = trainer.run(linear_recipe, overrides={"class_weights": {"bird": 3}})
    by_index = trainer.run(linear_recipe, overrides={"class_weights": [1, 1, 3, *[1] * 7]})
    assert (
        by_name.weights_sha256
        == by_index.weights_sha256
        != trainer.run(linear_recipe).weights_sha256
    )
