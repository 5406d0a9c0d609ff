"""Fused optimizers against Keras's."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from trainer import SGD
from trainer.engines.tensorflow.rewrites.fused_optimizers import FUSED_OPTIMIZERS
from trainer.optim import optimizers


@pytest.mark.parametrize(
    "optimizer",
    [
        SGD(weight_decay=0.1),
        SGD(momentum=0.9, weight_decay=0.1, nesterov=True, bias_lr_mult=2, bias_decay_mult=0),
        keras.optimizers.SGD(0.1, momentum=0.5, clipnorm=1.0),
        keras.optimizers.Adam(0.1, epsilon=0.01),
        keras.optimizers.Adam(0.1, amsgrad=True),
        keras.optimizers.AdamW(0.1, weight_decay=0.1),
    ],
)
def test_fused_optimizer_matches_keras(optimizer):
    results, fused_flags = [], set()
    for fused_optimizers in ({}, FUSED_OPTIMIZERS):
        variables = [keras.Variable([1.0, -2.0], name=name) for name in ("kernel", "bias")]
        built = optimizers.create_optimizer(optimizer, fused_optimizers)
        for gradient in np.random.default_rng(0).normal(size=(4, 2, 2)).astype(np.float32):
            built.apply(list(tf.constant(gradient)), variables)
        results.append([variable.numpy() for variable in variables])
        fused_flags.add(isinstance(built, tuple(FUSED_OPTIMIZERS.values())))
    assert fused_flags == {False, True}
    np.testing.assert_allclose(*results, rtol=1e-5)
