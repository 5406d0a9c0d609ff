"""Inference tuning, with a mock GPU."""

import keras
import numpy as np
from keras import layers

from trainer.engines import startup
from trainer.engines.inference import InferenceRunner, get_inference_batch_size
from trainer.engines.tensorflow.timing import compile_timed_passes


def test_inference_and_timing_use_gpu_tuning_on_a_gpu(monkeypatch):
    stack = [layers.Conv2D(2, 3), layers.BatchNormalization(trainable=False), layers.MaxPooling2D()]
    model = keras.Sequential([keras.Input((8, 8, 1)), *stack])
    assert "batch_norm" in InferenceRunner.for_model(model).rewrites
    cpu_batch_size = get_inference_batch_size(64)
    monkeypatch.setattr(startup.get_engine_module(), "has_gpu", lambda: True)
    assert InferenceRunner.for_model(model).rewrites == [
        "tiled_pool",
        "sliced_pool",
        "one_pass_norm",
    ]
    assert get_inference_batch_size(64) > cpu_batch_size
    images = np.random.default_rng(0).random((2, 8, 8, 1), np.float32)
    _, forward_and_backward = compile_timed_passes(
        keras.Model(model.inputs, model.outputs), [images], with_input_gradients=True
    )
    (outputs, _), _ = forward_and_backward()
    np.testing.assert_allclose(keras.tree.flatten(outputs)[0], model(images), atol=1e-5)
