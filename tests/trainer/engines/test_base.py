"""GPU tuning and the out-of-memory error, on the CPU."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import layers, ops

import trainer
from datatools.storage import dataset
from tests.support.training import (
    LINEAR_RECIPE,
    STOCHASTIC_RECIPE,
    assert_same_run,
    copy_without_last_checkpoint,
    read_losses,
    write_recipe,
)
from trainer import RunError

BUILTIN_RECIPE = STOCHASTIC_RECIPE.replace(" Noise(),", "")


def test_gpu_tuning_matches_cpu_tuning_and_resumes(data, monkeypatch):
    recipe_path = write_recipe(
        BUILTIN_RECIPE.replace("Dropout(0.3)", "Identity()")
    )  # XLA's masks differ
    cpu_run, gpu_run = (
        trainer.run(recipe_path, out=t, tuning=t, precision="float32") for t in ("cpu", "gpu")
    )
    assert (gpu_run.engine["xla"], gpu_run.engine["resident"]) == (True, True)
    np.testing.assert_allclose(
        read_losses(gpu_run.path)[:10], read_losses(cpu_run.path)[:10], rtol=1e-3
    )
    trainer.resume(copy_without_last_checkpoint("gpu", "resumed"))
    assert_same_run("gpu", "resumed")

    monkeypatch.setattr(dataset, "MEMORY_LIMIT", 0)
    streamed = trainer.run(recipe_path, tuning="gpu", precision="float32")
    assert not streamed.engine["resident"]
    assert streamed.weights_sha256 == gpu_run.weights_sha256


class HugeAllocation(keras.Layer):
    def call(self, x, training=False):
        # More than a 64-bit machine can address, so the request fails at once.
        return x + ops.sort(ops.tile(x[0, 0, :1, :1], (2**24, 2**24)))[0, 0] if training else x


def test_out_of_memory_error_names_the_batch_size(data):
    def build_model(shape, classes):
        return keras.Sequential(
            [keras.Input(shape), HugeAllocation(), layers.Flatten(), layers.Dense(10)]
        )

    recipe = replace(trainer.load(write_recipe(LINEAR_RECIPE)), model=build_model)
    with pytest.raises(RunError, match=r"out of memory with a batch size of 8.*batch_size=4"):
        trainer.run(recipe)
