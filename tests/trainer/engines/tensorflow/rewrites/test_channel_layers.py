"""Depthwise convolutions, squeeze-and-excitation and activations on the kernels, against Keras."""

import keras
import numpy as np
import pytest
from keras import layers

from tests.support.kernels import assert_same_training, force_kernels
from trainer.engines.tensorflow.rewrites.lowering import lower_segment
from trainer.engines.tensorflow.rewrites.rewriter import REWRITES, rewrite_model
from trainer.engines.tensorflow.rewrites.segment_layer import SegmentLayer


def apply_mobile_block(inputs, width, activation, *, trains_norm=True):
    """An inverted residual block, with both forms of the global pool and of the product."""

    def apply_norm(x):
        return layers.BatchNormalization(momentum=0.5, trainable=trains_norm)(x)

    x = layers.Activation(activation)(apply_norm(layers.Conv2D(width, 1, use_bias=False)(inputs)))
    x = layers.DepthwiseConv2D(3, use_bias=False)(layers.ZeroPadding2D(1)(x))
    x = layers.ReLU(6)(apply_norm(x))
    if trains_norm:
        gates = layers.Reshape((1, 1, width))(layers.GlobalAveragePooling2D()(x))
    else:
        gates = layers.GlobalAveragePooling2D(keepdims=True)(x)
    gates = layers.Conv2D(3, 1, activation=activation)(gates)
    gates = layers.Conv2D(width, 1, activation="sigmoid" if trains_norm else "hard_sigmoid")(gates)
    x = layers.Multiply()([x, gates]) if trains_norm else gates * x
    return layers.Add()([inputs, apply_norm(layers.Conv2D(inputs.shape[-1], 1, use_bias=False)(x))])


@pytest.mark.parametrize(
    ("width", "activation", "trains_norm"),
    [(37, "silu", True), (70, "hard_silu", False), (5, "gelu", True)],
)
def test_mobile_block_has_equal_outputs_and_gradients(width, activation, trains_norm, monkeypatch):
    allocator, rng = force_kernels(monkeypatch), np.random.default_rng(width)
    images = keras.Input((6, 5, 9))
    x = layers.Activation(activation)(
        apply_mobile_block(images, width, activation, trains_norm=trains_norm)
    )
    # The pool's gradient is the only one that this Winograd convolution receives.
    x = layers.Conv2D(16, 3, padding="same", use_bias=False)(x)
    model = keras.Model(images, layers.GlobalAveragePooling2D()(x))
    rewritten = rewrite_model(model, REWRITES)
    assert list(map(type, rewritten.layers[1:])) == [SegmentLayer, layers.Flatten]
    images = np.float32(3 * rng.normal(size=(5, 6, 5, 9)))
    assert_same_training(model, rewritten, images, rng, modes=[True])
    allocator.assert_guards_intact()


def test_activations_are_fused_with_the_norm_or_bias_before_them():
    images = keras.Input((16, 16, 8))
    model = keras.Model(images, apply_mobile_block(images, 48, "silu"))
    segment = rewrite_model(model, REWRITES).layers[1]._segment
    nodes = lower_segment(segment.calls, segment.inputs, segment.outputs, training=True).graph.nodes
    assert [getattr(node, "function_name", type(node).__name__) for node in nodes] == [
        *("Convolution", "silu", "DepthwiseConvolution", "relu6", "GlobalAveragePool"),
        *("Convolution", "silu", "Convolution", "sigmoid", "ChannelScale"),
        *("Convolution", "Pointwise"),
    ]


def test_grouped_multiplied_and_dilated_convolutions(monkeypatch):
    allocator, rng = force_kernels(monkeypatch), np.random.default_rng(0)
    model = keras.Sequential(
        [
            keras.Input((9, 8, 3)),
            layers.Conv2D(3, (3, 2), 2, "same", groups=3),
            layers.DepthwiseConv2D(2, depth_multiplier=2, activation="tanh"),
            layers.DepthwiseConv2D(2, dilation_rate=2, padding="same"),
        ]
    )
    images = np.float32(rng.normal(size=(3, 9, 8, 3)))
    assert_same_training(model, rewrite_model(model, REWRITES), images, rng, modes=[True])
    allocator.assert_guards_intact()
