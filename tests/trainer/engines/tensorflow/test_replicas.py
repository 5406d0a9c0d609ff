"""The replica count changes only the rounding."""

from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers, ops
from PIL import Image

import datatools
import trainer
from tests.support.training import (
    LINEAR_RECIPE,
    STOCHASTIC_RECIPE,
    assert_same_run,
    copy_without_last_checkpoint,
    invoke_trainer,
    read_final_weights,
    read_losses,
    read_metric_rows,
    read_split_arrays,
    write_recipe,
)
from trainer import RandomCrop, RandomFlip, RecipeError, RunError, Scale


@pytest.fixture
def linear_recipe(data):
    return trainer.load(write_recipe(LINEAR_RECIPE))


def create_model_function(*layer_factories):
    def build_model(shape, classes):
        stack = [
            *(create_layer() for create_layer in layer_factories),
            layers.Flatten(),
            layers.Dense(classes),
        ]
        return keras.Sequential([keras.Input(shape), *stack])

    return build_model


@pytest.mark.parametrize("replicas", [1, 2, 4])
def test_first_loss_and_update_match_numpy(data, linear_recipe, replicas):
    run = trainer.run(linear_recipe, steps=1, replicas=replicas)
    images, labels = (array[:8] for array in read_split_arrays(data, "train"))
    errors = (0.1 - np.eye(10)[labels]) / 8  # zero weights give every class a tenth
    kernel = -0.1 * (images.reshape(8, -1) / 4096).T @ errors
    assert read_losses(run.path) == pytest.approx([np.log(10)])
    expected = np.append(kernel, -0.1 * errors.sum(0))
    np.testing.assert_allclose(read_final_weights(run.path), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("optimizer", "tuning"),
    [
        (lambda: keras.optimizers.SGD(momentum=0.9, global_clipnorm=0.05, weight_decay=0.1), "cpu"),
        (lambda: keras.optimizers.Nadam(use_ema=True, ema_overwrite_frequency=2, epsilon=1), "cpu"),
        (lambda: trainer.SGD(momentum=0.9, weight_decay=0.01), "gpu"),
    ],
)
def test_augmentation_dropout_and_synchronized_norm_match_one_replica(
    linear_recipe, optimizer, tuning
):
    # An all-reduce cannot run inside XLA, so GPU tuning is tested without the norm.
    norm = [lambda: layers.BatchNormalization(synchronized=True)] * (tuning == "cpu")
    recipe = replace(
        linear_recipe,
        model=create_model_function(
            lambda: layers.RandomBrightness(0.1, value_range=(0, 1)),
            lambda: layers.Conv2D(2, 3, 2, kernel_regularizer="l2"),
            *norm,
            lambda: layers.MaxPooling2D(2),
            lambda: layers.Dropout(0.5),
        ),
        transforms=[Scale(1 / 255), RandomCrop(padding=2), RandomFlip()],
        order=trainer.Shuffled(),
        optimizer=optimizer(),
        schedule=trainer.Constant(0.01),
        accumulate=2,
    )
    single, replicated = (
        trainer.run(recipe, replicas=n, tuning=tuning, precision="float32") for n in (1, 2)
    )
    assert replicated.engine["xla"] == (tuning == "gpu")
    np.testing.assert_allclose(read_losses(replicated.path), read_losses(single.path), rtol=1e-4)
    np.testing.assert_allclose(
        read_final_weights(replicated.path), read_final_weights(single.path), atol=1e-5
    )


class NoiseRecorder(keras.Layer):
    """Stores the first row of `noise`'s output in a weight, which the replicas average."""

    def __init__(self, noise):
        super().__init__()
        self.noise = noise
        self.first_row = self.add_weight((64,), "zeros", trainable=False)
        self.built = True

    def call(self, x, training=False):
        if training:
            self.first_row.assign(self.noise(ops.ones((x.shape[0], 64)), training=True)[0])
        return x


class CustomDropout(keras.Layer):
    def __init__(self, seeded):
        super().__init__()
        self.generator = keras.random.SeedGenerator() if seeded else None

    def call(self, x, training=False):
        return keras.random.dropout(x, 0.5, seed=self.generator)


@pytest.mark.parametrize(
    "noise",
    [lambda: layers.Dropout(0.5), lambda: CustomDropout(True), lambda: CustomDropout(False)],
)
def test_replicas_never_share_a_mask(linear_recipe, noise):
    run = trainer.run(
        replace(linear_recipe, model=create_model_function(lambda: NoiseRecorder(noise()))),
        replicas=2,
    )
    # A mask holds 0 and 2, so the mean of two holds a 1 wherever they differ.
    assert set(read_final_weights(run.path)[:64]) == {0, 1, 2}


def test_batch_norm_averages_the_moving_statistics_of_the_replicas(data, linear_recipe):
    recipe = replace(
        linear_recipe, model=create_model_function(lambda: layers.BatchNormalization(momentum=0))
    )
    weights = read_final_weights(trainer.run(recipe, steps=1, replicas=2).path)
    halves = read_split_arrays(data, "train")[0][:8].reshape(2, -1, 3) / 4096
    np.testing.assert_allclose(weights[6:9], halves.mean((0, 1)), rtol=1e-4)
    np.testing.assert_allclose(weights[9:12], halves.var(1).mean(0), rtol=1e-3)


def test_metrics_count_each_of_nine_samples_once(linear_recipe):
    for index in range(9):
        (directory := Path("nine", "ab"[index % 2])).mkdir(parents=True, exist_ok=True)
        color = (255, index, 0) if index % 2 else (0, index, 255)
        Image.new("RGB", (2, 2), color).save(directory / f"{index}.png")
    dataset = datatools.convert({"train": "nine", "test": "nine"}, name="nine")
    run = trainer.run(
        replace(linear_recipe, transforms=[Scale(1 / 256)]), data=dataset.path, replicas=2
    )
    assert run.test_accuracy == 1.0
    images, labels = read_split_arrays(dataset, "test")
    kernel, bias = np.split(read_final_weights(run.path), [24])
    logits = images.reshape(9, -1) / 256 @ kernel.reshape(12, 2) + bias
    sample_losses = np.log(np.exp(logits).sum(1)) - logits[np.arange(9), labels]
    last_row = read_metric_rows(run.path)[-1]
    assert last_row["test_loss"] == pytest.approx(sample_losses.mean(), rel=1e-4)


def test_resume_requires_the_recorded_replica_count(data):
    run = trainer.run(write_recipe(STOCHASTIC_RECIPE), replicas=2, out="run")
    trainer.resume(copy_without_last_checkpoint("run", "resumed"))
    assert_same_run("run", "resumed")
    assert trainer.run("net.py", out="run") == run
    with pytest.raises(RunError, match="replicas was 2 and is now 4"):
        trainer.run("net.py", out="run", replicas=4)


def test_indivisible_batch_size_is_rejected(linear_recipe):
    with pytest.raises(RecipeError, match=r"8 does not divide among 3 replicas.* 6 or 9 would"):
        trainer.run(linear_recipe, replicas=3)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--device=gpu"], '".[gpu]"'), (["--engine=jax", "--replicas=2"], "one device")],
)
def test_unavailable_devices_exit_with_error_message(linear_recipe, options, message):
    result = invoke_trainer("run", "net.py", *options)
    assert (result.exit_code, message in result.stderr) == (1, True)
