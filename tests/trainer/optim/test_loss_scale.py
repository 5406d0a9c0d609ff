"""Dynamic loss scaling, alone and in float16 runs."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import ops

import trainer
from tests.support.training import (
    LINEAR_RECIPE,
    STOCHASTIC_RECIPE,
    assert_same_run,
    copy_without_last_checkpoint,
    read_final_weights,
    write_recipe,
)
from trainer.optim.loss_scale import LossScale
from trainer.runs import checkpoints

BUILTIN_RECIPE = STOCHASTIC_RECIPE.replace(" Noise(),", "")


def test_loss_scale_reverts_overflowed_update_and_grows_after_interval(monkeypatch):
    monkeypatch.setattr("trainer.optim.loss_scale._GROWTH_INTERVAL", 2)
    scale, weight, history = LossScale(), keras.Variable([1.0]), []
    for gradient in (2.0**15, np.inf, np.nan, 2.0**13, 2.0**13):
        scale.apply_scaled_gradients(
            lambda g: weight.assign_sub(g[0]), [ops.array([gradient])], [weight]
        )
        history.append((weight.numpy()[0], np.log2(scale.factor.numpy())))
    assert history == [(0, 15), (0, 14), (0, 13), (-1, 13), (-2, 14)]


def test_loss_scaling_prevents_float16_gradient_underflow(data):
    # These weights bring the gradient at the logits below 6e-8, the least that float16 holds.
    recipe = replace(trainer.load(write_recipe(LINEAR_RECIPE)), class_weights=[1e-7] * 10)
    float32_path, float16_path = (
        trainer.run(recipe, precision=p).path for p in ("float32", "float16")
    )
    expected = read_final_weights(float32_path)
    np.testing.assert_allclose(
        read_final_weights(float16_path), expected, atol=0.05 * abs(expected).max()
    )


@pytest.mark.parametrize("tuning", ["cpu", "gpu"])
def test_float16_backs_off_from_an_overflow_and_resumes(data, tuning):
    overrides = {"class_weights": [200] * 10, "schedule.base": 1e-5, "steps": 20}
    trainer.run(
        write_recipe(BUILTIN_RECIPE),
        out="run",
        precision="float16",
        tuning=tuning,
        overrides=overrides,
    )
    state = checkpoints.load_latest(trainer.open_run("run").path).state
    skipped = 15 - np.log2(state["scale/0"])
    assert 0 < skipped < 20
    assert state["optimizer/0"] == 20 - skipped
    trainer.resume(copy_without_last_checkpoint("run", "resumed"))
    assert_same_run("run", "resumed")


def test_optimizer_loss_scale_factor_does_not_change_the_weights(data):
    recipe = trainer.load(write_recipe(LINEAR_RECIPE))
    plain, scaled = (
        trainer.run(replace(recipe, optimizer=keras.optimizers.SGD(loss_scale_factor=factor)))
        for factor in (None, 1024.0)
    )
    np.testing.assert_allclose(
        read_final_weights(scaled.path), read_final_weights(plain.path), atol=1e-8
    )
