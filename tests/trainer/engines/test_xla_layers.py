"""The layer rewrites for XLA against plain Keras."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from trainer.engines import xla_layers


def compute_outputs_and_gradients(function, images, variables, upstream):
    sources = [images, *(variable.value for variable in variables)]
    with tf.GradientTape() as tape:
        tape.watch(images)
        outputs = function(images)
    return [outputs, *tape.gradient(outputs, sources, tf.cast(upstream, outputs.dtype))]


@pytest.mark.parametrize("window", [(2, 2), (3, 2), (1, 3), (7, 8)])
def test_tiled_pool_matches_tensorflow_with_ties(window):
    rng, pool = np.random.default_rng(0), layers.MaxPooling2D(window)
    assert xla_layers.is_tiled_pool(pool)
    images = tf.constant(rng.integers(-3, 0, (2, 7, 8, 3)), tf.float32)
    upstream = rng.integers(1, 9, pool.compute_output_shape((2, 7, 8, 3)))
    tiled = partial(xla_layers.compute_tiled_pool, pool)
    compiled = tf.function(
        lambda: compute_outputs_and_gradients(tiled, images, [], upstream), jit_compile=True
    )
    for actual, expected in zip(
        compiled(), compute_outputs_and_gradients(pool, images, [], upstream), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("options", [{}, {"scale": False}, {"center": False, "momentum": 0.5}])
def test_one_pass_norm_matches_keras(options):
    rng = np.random.default_rng(0)
    images = tf.constant(rng.normal(3, 2, (4, 5, 5, 3)), tf.float16)
    upstream = rng.normal(size=images.shape)
    norm = layers.BatchNormalization(dtype="mixed_float16", **options)
    norm.build(images.shape)
    assert xla_layers.is_mixed_precision_norm(norm)
    initial = [rng.uniform(0.5, 2, 3) for _ in norm.weights]
    results = []
    for call in (norm.call, partial(xla_layers.compute_batch_norm, norm)):
        norm.set_weights(initial)
        values = compute_outputs_and_gradients(
            partial(call, training=True), images, norm.trainable_weights, upstream
        )
        results.append([*values, *norm.get_weights()])
    for expected, actual in zip(*results, strict=True):
        tolerance = 1e-3 if expected.dtype == tf.float16 else 1e-4
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("window", "strides", "padding"),
    [(2, 2, "valid"), (3, 2, "same"), ((2, 3), (1, 2), "valid"), (2, 3, "same"), (4, 1, "same")],
)
def test_sliced_pool_matches_tensorflow_with_ties(window, strides, padding):
    rng, pool = np.random.default_rng(0), layers.MaxPooling2D(window, strides, padding)
    images = tf.constant(rng.integers(-3, 0, (2, 7, 8, 3)), tf.float32)  # with many ties
    upstream = rng.integers(1, 9, pool.compute_output_shape((2, 7, 8, 3))).astype(np.float32)

    def compute_outputs_and_gradient(function):
        with tf.GradientTape() as tape:
            tape.watch(images)
            outputs = function(images)
        return outputs, tape.gradient(outputs, images, upstream)

    sliced = tf.function(
        lambda: compute_outputs_and_gradient(lambda x: xla_layers.compute_sliced_pool(pool, x)),
        jit_compile=True,
    )
    for actual, expected in zip(sliced(), compute_outputs_and_gradient(pool), strict=True):
        np.testing.assert_array_equal(actual, expected)
