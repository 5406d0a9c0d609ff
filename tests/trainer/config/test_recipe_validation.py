"""Invalid values of a recipe's initializer, optimizer and loss settings."""

import keras
import pytest

from tests.support.recipes import create_dense_head_recipe, create_pooled_head_recipe
from trainer import Constant, Muon, RecipeError, Whitening
from trainer.config.overrides import apply_overrides


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("label_smoothing", 1, "label_smoothing must be a number of at least 0 and below 1"),
        ("test_flips", "often", "must be true or false"),
        ("initializers", "whitening", r"must be a list, such as \[Whitening"),
        ("initializers.0.epsilon", 0, "Whitening's epsilon must be"),
        ("initializers.0.images", 0, "Whitening's images must be"),
        ("optimizer.iterations", 0, "optimizer.iterations must be an integer"),
        ("optimizer.others", "adam", "optimizer.others must be trainer.SGD"),
        ("schedule", None, "trainer.Muon takes its rate from a schedule"),
    ],
)
def test_invalid_setting_raises_recipe_error(key, value, message):
    recipe = create_dense_head_recipe(initializers=[Whitening()], optimizer=Muon())
    with pytest.raises(RecipeError, match=message):
        apply_overrides(recipe, {key: value})


def test_multi_optimizer_is_rejected():
    optimizer = keras.optimizers.MultiOptimizer(lambda _: keras.optimizers.Adam())
    for schedule in (None, Constant(0.1)):
        with pytest.raises(RecipeError, match=r"MultiOptimizer.*Use one optimizer"):
            create_pooled_head_recipe(optimizer=optimizer, schedule=schedule)
