"""The convolution of a single image."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from trainer.engines.tensorflow.rewrites.rewriter import REWRITES, rewrite_model


def compute_outputs_and_gradients(function, images, variables, upstream):
    sources = [images, *(variable.value for variable in variables)]
    with tf.GradientTape() as tape:
        tape.watch(images)
        outputs = function(images)
    return [outputs, *tape.gradient(outputs, sources, tf.cast(upstream, outputs.dtype))]


def test_single_image_is_convolved_in_a_batch_of_two():
    model = keras.Sequential([keras.Input((6, 6, 3)), layers.Conv2D(4, 3, use_bias=False)])
    network, rng = rewrite_model(model, REWRITES), np.random.default_rng(0)
    images, upstream = tf.constant(rng.random((1, 6, 6, 3), np.float32)), rng.random((1, 4, 4, 4))
    graph = tf.function(network).get_concrete_function(images).graph
    assert [op.inputs[0].shape[0] for op in graph.get_operations() if op.type == "Conv2D"] == [2]
    results = (
        compute_outputs_and_gradients(net, images, model.weights, upstream)
        for net in (network, model)
    )
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
