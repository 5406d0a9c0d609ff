"""Every Keras activation and the usual image layers give Keras's outputs in ONNX and LiteRT."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.builtin_layers import SHAPE, build_model, create_activations, create_layers
from trainer.engines.tensorflow.export import writers

for_each_writer = pytest.mark.parametrize("write", [writers.write_onnx, writers.write_litert])


@pytest.fixture(scope="module")
def builtin_layer_model():
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    model = build_model(create_activations() | create_layers())
    # Initial biases, scales and statistics are 0 or 1, which would hide their loss.
    model.set_weights([w + rng.uniform(0.1, 0.5, w.shape) for w in model.get_weights()])
    images = rng.normal(0, 2, (3, *SHAPE)).astype(np.float32)
    return model, images, model(images, training=False)


@for_each_writer
def test_builtin_layer_outputs_match_keras(builtin_layer_model, write):
    model, images, expected = builtin_layer_model
    run_export = write(model, Path("model"), {})
    for batch_size in (1, 3):
        actual = run_export(images[:batch_size])
        assert actual.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_allclose(
                actual[name], values[:batch_size], rtol=1e-4, atol=1e-4, err_msg=name
            )


@for_each_writer
def test_unsupported_operation_is_named_in_error(write):
    model = build_model({"gamma": keras.layers.Lambda(tf.math.digamma, output_shape=SHAPE)})
    with pytest.raises(NotImplementedError, match="no equivalent of TensorFlow's Digamma"):
        write(model, Path("model"), {})
    assert not tf.config.functions_run_eagerly()
