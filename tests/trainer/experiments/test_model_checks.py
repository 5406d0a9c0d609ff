"""Layers and transforms with hidden state, or that mix a batch, are rejected before step 0."""

import random
from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import trainer
from tests.support.recipes import create_pooled_head_recipe
from trainer import RecipeError, Transform
from trainer.experiments import model_checks
from trainer.experiments.recipe_task import build_recipe_task

GENERATOR = np.random.default_rng(0)


class Noise(keras.Layer):
    def __init__(self, generate_noise, **options):
        super().__init__(**options)
        self.generate_noise, self.call_count = generate_noise, 0
        self.seed_generator = keras.random.SeedGenerator(1)
        self.generator = np.random.default_rng(0)
        self.counter = tf.Variable(0.0)
        self.total = self.add_weight((), "zeros", trainable=False)

    def call(self, images, training=False):
        self.call_count += 1
        return images + self.generate_noise(self) if training else images

    def compute_output_shape(self, shape):
        return shape


class Block(keras.Layer):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def call(self, images, training=False):
        return self.inner(images, training=training)


def increment_total(layer):
    layer.total.assign_add(1)
    return layer.total


@pytest.mark.parametrize(
    ("generate_noise", "cause"),
    [
        (lambda _: tf.random.normal(()), "tf.random"),
        (lambda _: 0 * tf.random.uniform((), seed=3), "tf.random"),
        (lambda _: tf.nn.dropout(1.0, 0.01), "tf.random"),
        (
            lambda layer: tf.cond(layer.total > 9, lambda: tf.random.normal(()), lambda: 0.0),
            "tf.random",
        ),
        (lambda layer: layer.counter.assign_add(1), "tf.Variable"),
        (lambda _: float(np.random.rand() < 1e-9), "NumPy's or Python's random"),
        (lambda _: float(random.random() < 1e-9), "NumPy's or Python's random"),
        (lambda layer: float(layer.generator.random() < 1e-9), "NumPy's or Python's random"),
        (lambda _: float(GENERATOR.random() < 1e-9), "NumPy's or Python's random"),
        (lambda _: np.random.default_rng().random(), "other outputs each time"),
        (lambda layer: float(layer.call_count), "other outputs each time"),
    ],
)
def test_layer_with_hidden_state_is_rejected_by_name(data, generate_noise, cause):
    recipe = create_pooled_head_recipe(lambda: Block(Noise(generate_noise, name="jitter")))
    with pytest.raises(RecipeError, match=rf'"jitter" \(Noise\) .*{cause}.*keras\.random'):
        build_recipe_task(recipe, data)


def test_layer_that_needs_a_full_batch_is_checked(data):
    class FullBatchNoise(keras.Layer):
        def call(self, images, training=False):
            return images + tf.random.normal((6, 1, 1, 1)) if training else images

    with pytest.raises(RecipeError, match=r"\(FullBatchNoise\) draws from tf\.random"):
        build_recipe_task(replace(create_pooled_head_recipe(FullBatchNoise), batch_size=6), data)


def test_subclassed_model_with_tf_random_is_rejected(data):
    class Subclassed(keras.Model):
        def __init__(self, shape, class_count):
            super().__init__()
            self.head = layers.Dense(class_count)

        def call(self, images, training=False):
            features = ops.mean(images, (1, 2))
            return self.head(tf.nn.dropout(features, 0.5) if training else features)

    with pytest.raises(RecipeError, match=r"\(Subclassed\) draws from tf\.random"):
        build_recipe_task(replace(create_pooled_head_recipe(), model=Subclassed), data)


def test_seed_generator_outside_the_model_is_rejected(data):
    seed_generator = keras.random.SeedGenerator(0)
    recipe = create_pooled_head_recipe(
        lambda: Noise(lambda _: keras.random.normal((), seed=seed_generator))
    )
    with pytest.raises(RecipeError, match=r"\(Noise\) changes a SeedGenerator"):
        build_recipe_task(recipe, data)


def test_lambda_layer_with_tf_random_is_rejected(data):
    recipe = create_pooled_head_recipe(
        lambda: layers.Lambda(tf.image.random_flip_left_right, name="mirror")
    )
    with pytest.raises(RecipeError, match=r'"mirror" \(Lambda\) draws from tf\.random'):
        trainer.run(recipe)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "generate_noise",
    [
        lambda _: keras.random.normal(()),
        lambda layer: keras.random.normal((), seed=layer.seed_generator),
        lambda _: tf.random.stateless_normal((), (1, 2)),
        lambda _: np.random.default_rng(7).random(),
        increment_total,
    ],
)
def test_reproducible_layer_is_accepted_and_its_weights_are_unchanged(data, generate_noise):
    recipe = create_pooled_head_recipe(
        lambda: Noise(generate_noise), layers.BatchNormalization, layers.RandomFlip
    )
    noise, normalization = build_recipe_task(recipe, data).model.layers[:2]
    assert noise.call_count > 4  # the check ran to its end
    assert noise.total.numpy() == 0
    assert not normalization.moving_mean.numpy().any()


@dataclass(frozen=True)
class Brighten(Transform):
    generate_noise: object
    draws = 1

    def bind(self, data, earlier):
        return lambda images, draws: (
            images if draws is None else images + self.generate_noise(draws)
        )


@pytest.mark.parametrize(
    "generate_noise", [lambda _: tf.random.normal(()), lambda _: random.random()]
)
def test_transform_with_hidden_state_is_rejected_by_name(data, generate_noise):
    with pytest.raises(RecipeError, match=r"the transform Brighten .*`draws`.*keras\.random"):
        build_recipe_task(create_pooled_head_recipe(transforms=[Brighten(generate_noise)]), data)


def test_transform_that_uses_its_random_values_is_accepted(data):
    recipe = create_pooled_head_recipe(transforms=[Brighten(ops.sum), trainer.RandomCrop(8)])
    assert build_recipe_task(recipe, data).model.input_shape == (None, 8, 8, 3)


def test_builtin_layers_and_transforms_are_not_run_for_the_check(data, monkeypatch):
    monkeypatch.delattr(model_checks, "_call_statelessly")
    recipe = create_pooled_head_recipe(
        lambda: layers.Dropout(0.1), transforms=[trainer.RandomFlip()]
    )
    assert build_recipe_task(recipe, data).output_activation == "linear"


@pytest.mark.parametrize(
    "wrap_layer",
    [
        lambda layer: layer,
        lambda layer: layers.Pipeline([layer]),
        lambda layer: keras.Sequential([Block(layer)]),
    ],
)
@pytest.mark.parametrize("layer_type", [layers.MixUp, layers.CutMix, layers.Mosaic])
def test_batch_mixing_layer_is_rejected_by_name(data, layer_type, wrap_layer):
    with pytest.raises(RecipeError, match=rf'"mixer" \({layer_type.__name__}\) mixes the images'):
        build_recipe_task(
            create_pooled_head_recipe(lambda: wrap_layer(layer_type(name="mixer"))), data
        )
