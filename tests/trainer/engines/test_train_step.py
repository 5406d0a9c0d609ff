"""What a step computes, against arithmetic in NumPy and against Keras's own training."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import layers

import trainer
from tests.support.training import (
    LINEAR_RECIPE,
    STOCHASTIC_RECIPE,
    read_metric_rows,
    read_split_arrays,
    write_recipe,
)
from trainer import SGD, Inv


@pytest.fixture
def linear_recipe(data):
    return trainer.load(write_recipe(LINEAR_RECIPE))


def load_weights(run):
    return keras.saving.load_model(run.path / "model.keras").get_weights()


def compute_softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


@pytest.mark.parametrize("balanced", [False, True])
def test_caffe_sgd_updates_and_evaluation_match_numpy(data, linear_recipe, balanced):
    optimizer = SGD(momentum=0.9, weight_decay=0.05, bias_lr_mult=2)
    recipe = replace(linear_recipe, optimizer=optimizer, schedule=Inv(0.1, 0.5, 0.75))
    run = trainer.run(recipe, overrides={"class_weights": "balanced" if balanced else None})

    images, labels = read_split_arrays(data, "train")
    counts = np.bincount(labels)
    sample_weights = 25 / (np.count_nonzero(counts) * counts[labels]) if balanced else np.ones(25)
    blobs, history, losses = [np.zeros((3072, 10)), np.zeros(10)], [0, 0], []
    for step in range(6):
        indices = np.arange(8 * step, 8 * step + 8) % 25
        x, y, w = images[indices].reshape(8, -1) / 4096, labels[indices], sample_weights[indices]
        probabilities = compute_softmax(x @ blobs[0] + blobs[1])
        losses.append(np.mean(-w * np.log(probabilities[range(8), y])))
        error = (probabilities - np.eye(10)[y]) * w[:, None] / 8
        for index, (gradient, multiplier) in enumerate([(x.T @ error, 1), (error.sum(0), 2)]):
            rate = 0.1 * (1 + 0.5 * step) ** -0.75 * multiplier
            history[index] = 0.9 * history[index] + rate * (gradient + 0.05 * blobs[index])
            blobs[index] = blobs[index] - history[index]

    for actual, expected in zip(load_weights(run), blobs, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert [row["loss"] for row in read_metric_rows(run.path)] == pytest.approx(losses, rel=1e-5)
    # Five test records, in a batch that is larger: each must count once.
    images, labels = read_split_arrays(data, "test")
    probabilities = compute_softmax(images.reshape(5, -1) / 4096 @ blobs[0] + blobs[1])
    assert run.test_accuracy == np.mean(probabilities.argmax(1) == labels)
    assert read_metric_rows(run.path)[-1]["test_loss"] == pytest.approx(
        -np.log(probabilities[range(5), labels]).mean()
    )


def test_accumulation_equals_one_large_batch(linear_recipe):
    full_batch, accumulated = (
        trainer.run(linear_recipe),
        trainer.run(replace(linear_recipe, batch_size=2, accumulate=4)),
    )
    np.testing.assert_allclose(load_weights(accumulated)[0], load_weights(full_batch)[0], atol=1e-7)


def test_softmax_model_trains_like_logits_model(linear_recipe):
    def build_softmax_model(shape, classes):
        return keras.Sequential([*linear_recipe.model(shape, classes).layers, layers.Softmax()])

    actual, expected = (
        trainer.run(replace(linear_recipe, model=build_softmax_model)),
        trainer.run(linear_recipe),
    )
    np.testing.assert_allclose(load_weights(actual)[0], load_weights(expected)[0], atol=1e-7)


class Subclassed(keras.Model):
    def __init__(self, classes, **options):
        super().__init__(**options)
        self.conv = layers.Conv2D(2, 3, kernel_regularizer="l2", kernel_constraint="unit_norm")
        self.head = layers.Dense(classes, activity_regularizer="l1")

    def call(self, images):
        return self.head(keras.ops.mean(self.conv(images), (1, 2)))


@pytest.mark.filterwarnings("ignore:.*build")
def test_subclassed_model_and_keras_optimizer_match_keras_fit(data, linear_recipe):
    def create_optimizer():
        rate = keras.optimizers.schedules.ExponentialDecay(0.01, 2, 0.5)
        return keras.optimizers.RMSprop(rate, clipvalue=0.1, use_ema=True, ema_momentum=0.5)

    recipe = replace(
        linear_recipe,
        model=lambda _, classes: Subclassed(classes),
        optimizer=create_optimizer(),
        schedule=None,
    )
    run = trainer.run(recipe, steps=3)

    keras.utils.set_random_seed(0)
    model, (images, labels) = Subclassed(10), read_split_arrays(data, "train")
    model.compile(create_optimizer(), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(images[:24] / 4096, labels[:24], batch_size=8, shuffle=False, verbose=0)
    fitted, model = model.get_weights(), Subclassed(10)
    model(images[:1] / 4096)
    model.load_weights(run.path / "model.weights.h5")  # it has no get_config()
    for actual, expected in zip(model.get_weights(), fitted, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert read_metric_rows(run.path)[2]["rate"] == pytest.approx(0.005)
    assert [layer["shape"] for layer in trainer.summary(recipe)["layers"]] == [[30, 30, 2], [10]]


@pytest.mark.parametrize("overrides", [{}, {"optimizer.beta_1": 0.5}])
def test_weights_that_the_optimizer_excludes_from_decay_do_not_decay(linear_recipe, overrides):
    def train_one_step(decay):
        optimizer = keras.optimizers.AdamW(0.1, weight_decay=decay)
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        recipe = replace(linear_recipe, model=build_model, optimizer=optimizer, schedule=None)
        return load_weights(trainer.run(recipe, steps=1, overrides=overrides))

    def build_model(shape, classes):
        dense = layers.Dense(classes, kernel_initializer="ones", bias_initializer="ones")
        return keras.Sequential([keras.Input(shape), layers.Flatten(), dense])

    (kernel, bias), (decayed_kernel, same_bias) = train_one_step(0), train_one_step(2)
    np.testing.assert_allclose(kernel - decayed_kernel, 0.1 * 2, atol=1e-6)
    np.testing.assert_array_equal(bias, same_bias)


def test_dropout_changes_with_each_step(linear_recipe):
    def build_dropout_model(shape, classes):
        return keras.Sequential([layers.Flatten(), layers.Dropout(0.5), layers.Dense(classes)])

    # With no learning and one batch, only the masks can change the loss.
    run = trainer.run(
        replace(linear_recipe, model=build_dropout_model, batch_size=25),
        overrides={"schedule.base": 0},
    )
    assert len({row["loss"] for row in read_metric_rows(run.path)}) == 6


def test_bfloat16_trains_close_to_float32_and_saves_float32(data):
    source = STOCHASTIC_RECIPE.replace(" Noise(),", "").replace(" layers.Dropout(0.3),", "")
    bfloat16_run, float32_run = (
        trainer.run(write_recipe(source), steps=3, precision=precision)
        for precision in ("bfloat16", "float32")
    )
    losses = [
        [row["loss"] for row in read_metric_rows(run.path)] for run in (bfloat16_run, float32_run)
    ]
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.03)
    model = keras.saving.load_model(bfloat16_run.path / "model.keras")
    assert {layer.compute_dtype for layer in model.layers} == {"float32"}
    images, labels = read_split_arrays(data, "test")
    probabilities = compute_softmax(model((images - data.read_mean_image()) / 64).numpy())
    expected = -np.log(probabilities[range(5), labels]).mean()
    assert read_metric_rows(bfloat16_run.path)[-1]["test_loss"] == pytest.approx(expected, rel=1e-5)
