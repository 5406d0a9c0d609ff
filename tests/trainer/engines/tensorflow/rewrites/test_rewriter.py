"""Fused layers and rewritten models against plain Keras."""

import keras
import numpy as np
import pytest
from keras import layers

from tests.support.kernels import assert_same_training
from trainer.compat.keras import flatten_layers
from trainer.engines.tensorflow.rewrites.rewriter import REWRITES, rewrite_model

SHAPE = (9, 8, 3)


def build_sequential(*stack):
    return keras.Sequential([keras.Input(SHAPE), *stack])


def build_branching_model():
    images = keras.Input(SHAPE)
    shared = layers.Conv2D(3, 3, padding="same", activation="relu", kernel_regularizer="l2")
    x = shared(shared(images))
    pooled = layers.MaxPooling2D(2)(x) + layers.AveragePooling2D(2)(x)
    return keras.Model(images, pooled * 2)


def build_frozen_model():
    inner = build_sequential(layers.BatchNormalization())
    inner.trainable = False
    return build_sequential(layers.Conv2D(3, 1), inner)


def build_siamese_model():
    images, inner = keras.Input(SHAPE), build_branching_model()
    return keras.Model(images, inner(images) - inner(keras.ops.flip(images, 2)))


MODELS = {
    "pool first": (
        lambda: build_sequential(layers.Conv2D(4, 3, activation="relu"), layers.MaxPooling2D(2)),
        {"DirectConvolution", "TiledMaxPool", "BiasAdd"},
    ),
    "not monotonic": (
        lambda: build_sequential(
            layers.Conv2D(4, 3, activation="gelu"), layers.MaxPooling2D((3, 2))
        ),
        {"DirectConvolution", "TiledMaxPool", "BiasAdd"},
    ),
    "overlapping": (
        lambda: build_sequential(
            layers.Conv2D(4, 3), layers.ReLU(), layers.MaxPooling2D(3, 2, "same")
        ),
        {"DirectConvolution", "BiasAdd"},
    ),
    "groups": (
        lambda: build_sequential(layers.Conv2D(6, 3, groups=3, use_bias=False)),
        {"DirectConvolution"},
    ),
    "ties": (lambda: build_sequential(layers.MaxPooling2D(2)), {"TiledMaxPool"}),
    "padded": (lambda: build_sequential(layers.MaxPooling2D(2, padding="same")), set()),
    "norm": (lambda: build_sequential(layers.BatchNormalization(momentum=0.5)), {"FusedBatchNorm"}),
    "norm without parameters": (
        lambda: build_sequential(
            layers.BatchNormalization(center=False, scale=False, epsilon=1e-12)
        ),
        {"FusedBatchNorm"},
    ),
    "other axis": (lambda: build_sequential(layers.BatchNormalization(axis=1)), set()),
    "penalised": (lambda: build_sequential(layers.Conv2D(2, 3, activity_regularizer="l1")), set()),
    "branching": (build_branching_model, {"DirectConvolution", "TiledMaxPool", "BiasAdd"}),
    "called twice": (build_siamese_model, {"DirectConvolution", "TiledMaxPool", "BiasAdd"}),
    "nested and frozen": (build_frozen_model, {"DirectConvolution", "BiasAdd", "FusedBatchNorm"}),
}


@pytest.mark.parametrize("name", MODELS)
def test_rewritten_model_has_equal_outputs_gradients_and_statistics(name):
    build, expected_types = MODELS[name]
    model, rng = build(), np.random.default_rng(0)
    rewritten = rewrite_model(model, set(REWRITES) - {"kernels"})
    fused_types = {
        type(x).__name__ for x in flatten_layers(rewritten) if "fused" in type(x).__module__
    }
    assert fused_types == expected_types
    images = rng.normal(size=(2, *SHAPE)).astype(np.float32)
    images = images.round() if name == "ties" else images
    assert_same_training(model, rewritten, images, rng)


def test_added_layer_names_do_not_collide_with_a_loaded_model():
    """Keras restarts its name counters in each process, and a saved model keeps the old ones."""
    keras.backend.clear_session(free_memory=False)
    x = images = keras.Input(SHAPE)
    x = build_sequential(layers.Dense(32))(x)
    x = layers.MaxPooling2D(2)(layers.BatchNormalization()(layers.Conv2D(32, 3)(x)))
    for name in (
        "activation",
        "bias_add",
        "fused_batch_norm",
        "segment_layer",
        "functional",
        "functional_1",
    ):
        x = layers.Identity(name=name)(x)
    model, ones = keras.Model(images, x), np.ones((1, *SHAPE), np.float32)
    keras.backend.clear_session(free_memory=False)
    np.testing.assert_allclose(rewrite_model(model, REWRITES)(ones), model(ones), atol=1e-4)


def test_max_pool_moves_before_the_bias():
    rewritten = rewrite_model(MODELS["pool first"][0](), REWRITES)
    order = [type(layer).__name__ for layer in rewritten.layers[1:]]
    assert order == ["DirectConvolution", "TiledMaxPool", "BiasAdd", "Activation"]
