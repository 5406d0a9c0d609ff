"""The layers that XLA compiles, against plain Keras."""

import keras
import numpy as np
import pytest
from keras import layers

from tests.support.kernels import assert_same_training
from trainer.engines.tensorflow.rewrites import compiled_layers
from trainer.engines.tensorflow.rewrites.rewriter import REWRITES, rewrite_model


def build_model():
    return keras.Sequential(
        [
            keras.Input((5, 6)),
            layers.LayerNormalization(epsilon=0.1),
            layers.Dense(7, activation="gelu", kernel_regularizer="l2"),
            layers.LayerNormalization(center=False),
            layers.Dense(4, activation="tanh"),
            layers.LayerNormalization(axis=(1, 2)),
        ]
    )


@pytest.mark.parametrize("min_element_count", [1, 1000], ids=["compiled", "too small"])
def test_outputs_and_gradients_are_equal(min_element_count, monkeypatch):
    monkeypatch.setattr(compiled_layers, "_MIN_ELEMENT_COUNT", min_element_count)
    model, rng = build_model(), np.random.default_rng(0)
    rewritten = rewrite_model(model, REWRITES)
    assert [type(layer).__name__ for layer in rewritten.layers[1:]] == [
        *("CompiledLayerNorm", "CompiledDense", "LayerNormalization", "Dense", "CompiledLayerNorm")
    ]
    assert_same_training(model, rewritten, np.float32(rng.normal(size=(3, 5, 6))), rng, [True])


def test_mixed_precision_layer_is_not_replaced():
    layer = layers.LayerNormalization(dtype="mixed_bfloat16")
    assert compiled_layers.create_compiled_layer(layer) is None


def test_a_run_that_did_not_record_the_rewrite_keeps_its_layers():
    model = build_model()
    assert rewrite_model(model, set(REWRITES) - {"compiled_layers"}).layers[1:] == model.layers
