"""Optimizers that are sent to a child process."""

import pickle
from dataclasses import replace

import cloudpickle
import keras
import pytest
from keras import optimizers

import trainer
from tests.support.training import LINEAR_RECIPE, write_recipe


class HalvingSchedule(optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.5

    def get_config(self):
        return {}


def test_pickled_recipe_keeps_optimizer_schedule_and_decay_exclusions():
    optimizer = optimizers.AdamW(HalvingSchedule())
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    recipe = replace(trainer.load(write_recipe(LINEAR_RECIPE)), optimizer=optimizer, schedule=None)
    copy = pickle.loads(cloudpickle.dumps(recipe)).optimizer
    assert copy.learning_rate == 0.5
    variables = [keras.Variable(1.0, name=name) for name in ("kernel", "bias")]
    copy.apply([keras.ops.zeros(())] * 2, variables)
    assert [variable.numpy() for variable in variables] == pytest.approx([1 - 0.5 * 0.004, 1])
