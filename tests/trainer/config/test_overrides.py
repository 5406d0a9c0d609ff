"""Overrides by dotted key."""

from dataclasses import replace

import keras
import pytest

import trainer
from trainer import RecipeError
from trainer.config.overrides import apply_overrides


def test_overrides_apply_to_every_field_type():
    changes = {"schedule.at": [0.1], "transforms.2.padding": 1, "model.blocks": 5, "epochs": 3}
    recipe = apply_overrides(trainer.load("resnet20"), changes)
    assert (recipe.schedule.at, recipe.transforms[2].padding) == ([0.1], 1)
    assert (recipe.model.keywords, recipe.epochs, recipe.steps) == ({"blocks": 5}, 3, None)
    adam = replace(recipe, optimizer=keras.optimizers.Adam(epsilon=0.5))
    changed = apply_overrides(adam, {"optimizer.beta_1": 0.7}).optimizer
    assert (changed.beta_1, changed.epsilon) == (0.7, 0.5)
    with pytest.raises(RecipeError, match=r"set schedule\.base instead"):
        apply_overrides(adam, {"optimizer.learning_rate": 1})


def test_model_annotations_are_not_evaluated():
    def net(shape: Unknown, classes, width: Unknown = 4):  # noqa: F821
        return width

    recipe = apply_overrides(replace(trainer.load("mlp"), model=net), {"model.width": 8})
    assert recipe.model(None, 10) == 8
