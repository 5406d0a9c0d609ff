"""Random models on the CPU kernels, against plain Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests.support.kernels import assert_close, assert_same_training, force_kernels, install_guards
from trainer.caffe_layers import SummedBatchNorm
from trainer.engines.tensorflow.rewrites.lowering import lower_segment
from trainer.engines.tensorflow.rewrites.rewriter import REWRITES, rewrite_model
from trainer.engines.tensorflow.rewrites.segment_layer import SegmentLayer


def add_random_layer(rng, tensors):
    """Return the result of a layer on the last tensor, which may also read an earlier one."""

    def choose(*options):
        return options[rng.integers(len(options))]

    x = tensors[-1]
    size = int(rng.integers(1, min(*x.shape[1:3], 3) + 1))
    match choose("same", "same", "convolution", "norm", "norm", "relu", "pool", "sum", "other"):
        case "same":
            return layers.Conv2D(x.shape[-1], 3, 1, "same", use_bias=choose(True, False))(x)
        case "convolution":
            x = layers.ZeroPadding2D(rng.integers(3, size=(2, 2)).tolist())(x)
            options = {"activation": choose(None, "relu"), "trainable": choose(True, True, False)}
            filter_count, stride = int(rng.integers(2, 20)), choose(1, 1, 2)
            return layers.Conv2D(filter_count, size, stride, choose("same", "valid"), **options)(x)
        case "norm":
            flags = {name: choose(True, True, False) for name in ("center", "scale", "trainable")}
            summed = SummedBatchNorm(
                choose(True, False), 0.9, 1e-3, flags["scale"], flags["center"]
            )
            return choose(layers.BatchNormalization(momentum=0.5, **flags), summed)(x)
        case "relu":
            return layers.ReLU()(x)
        case "pool":
            if size > 1 and choose(True, False):
                x = layers.ZeroPadding2D(1)(layers.ReLU()(x) if choose(True, False) else x)
            return layers.MaxPooling2D(size, choose(1, size), choose("same", "valid"))(x)
        case "sum":
            other = choose(*(earlier for earlier in tensors if earlier.shape == x.shape))
            return layers.Add()([other, x]) if choose(True, False) else x + other
    return layers.Activation("tanh")(x)


def build_random_model(rng):
    tensors = [keras.Input((*rng.integers(5, 11, 2).tolist(), int(rng.integers(1, 12))))]
    tensors.append(layers.Conv2D(int(rng.integers(6, 20)), 3, padding="same")(tensors[0]))
    for _ in range(9):
        tensors.append(add_random_layer(rng, tensors))
    return keras.Model(tensors[0], {"last": tensors[-1], "inner": tensors[rng.integers(1, 10)]})


@pytest.mark.parametrize("seed", range(12))
def test_random_model_has_equal_outputs_gradients_and_statistics(seed, monkeypatch):
    allocator, rng = force_kernels(monkeypatch), np.random.default_rng(seed)
    model = build_random_model(rng)
    images = np.float32(rng.normal(size=(rng.integers(3, 8), *model.input_shape[1:])))
    rewritten = rewrite_model(model, REWRITES)
    assert_same_training(model, rewritten, images, rng, modes=[seed % 4 > 0], tolerance=2e-4)
    allocator.assert_guards_intact()


def build_residual_model():
    images = keras.Input((9, 9, 32))
    x = layers.Conv2D(32, 3, padding="same", use_bias=False, kernel_regularizer="l2")(images)
    x = layers.ReLU()(layers.Add()([images, layers.BatchNormalization()(x)]))
    x = layers.Conv2D(32, 3, padding="same", activation="relu")(x)
    return keras.Model(images, layers.MaxPooling2D(2)(x))


def test_nodes_are_fused_and_pixels_outside_the_pool_are_skipped():
    _, layer = rewrite_model(build_residual_model(), REWRITES).layers
    segment = layer._segment
    nodes = lower_segment(segment.calls, segment.inputs, segment.outputs, training=True).graph.nodes
    assert [(type(x).__name__, x.inputs, x.output_shape[0]) for x in nodes] == [
        ("Convolution", (0,), 9),
        ("Pointwise", (1, 0), 9),
        ("Convolution", (2,), 8),
        ("MaxPool", (3,), 4),
        ("Pointwise", (4,), 4),
    ]


@pytest.mark.parametrize(("batch_size", "uses_kernels"), [(1, False), (64, True)])
def test_only_a_large_enough_batch_uses_the_kernels(batch_size, uses_kernels, monkeypatch):
    allocator, rng, model = (
        install_guards(monkeypatch),
        np.random.default_rng(0),
        build_residual_model(),
    )
    images = np.float32(rng.normal(size=(batch_size, 9, 9, 32)))
    actual = rewrite_model(model, REWRITES)(images, training=True)
    assert_close(actual, model(images, training=True))
    assert bool(allocator.arrays) == uses_kernels


def test_model_that_is_called_twice_keeps_both_forward_passes(monkeypatch):
    allocator, rng, tower = (
        force_kernels(monkeypatch),
        np.random.default_rng(0),
        build_residual_model(),
    )
    images = keras.Input((9, 9, 32))
    model = keras.Model(images, tower(images) * tower(keras.ops.flip(images, 2)))
    images = np.float32(rng.normal(size=(2, 9, 9, 32)))
    assert_same_training(model, rewrite_model(model, REWRITES), images, rng, tolerance=2e-4)
    allocator.assert_guards_intact()


def test_microbatches_share_their_buffers(monkeypatch):
    allocator, model = force_kernels(monkeypatch), rewrite_model(build_residual_model(), REWRITES)

    def compute_gradients(microbatch_count):
        for _ in range(microbatch_count):
            with tf.GradientTape() as tape:
                outputs = model(tf.ones((2, 9, 9, 32)), training=True)
            tape.gradient(outputs, model.trainable_variables)

    tf.function(compute_gradients, autograph=False)(1)
    buffer_count = len(allocator.arrays)
    tf.function(compute_gradients, autograph=False)(3)
    assert len(allocator.arrays) == buffer_count > 0


@pytest.mark.parametrize(
    ("rewrites", "expected"),
    [
        (["batch_norm", "winograd", "winograd_3x3", "by_pixel"], True),
        (set(REWRITES) - {"kernels"}, False),
    ],
)
def test_stored_winograd_rewrite_selects_the_kernels(rewrites, expected):
    rewritten = rewrite_model(build_residual_model(), rewrites)
    assert any(type(layer) is SegmentLayer for layer in rewritten.layers) == expected
