"""Muon, compared with NumPy."""

import keras
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from trainer import SGD, Muon
from trainer.engines.tensorflow.rewrites.fused_optimizers import FUSED_OPTIMIZERS
from trainer.optim.optimizers import create_optimizer


@settings(max_examples=12)
@given(
    st.integers(1, 3),
    st.integers(1, 20),
    st.integers(1, 5),
    st.sampled_from([0, 0.8]),
    st.sampled_from([{}, FUSED_OPTIMIZERS]),
)
def test_update_matches_singular_value_decomposition(
    kernel_size, filter_count, iterations, sgd_momentum, fused_optimizers
):
    rng = np.random.default_rng(0)
    kernel = rng.normal(size=(kernel_size, kernel_size, 2, filter_count))
    matrix = rng.normal(size=(2, 2))
    variables = [keras.Variable(np.float32(weight), name="kernel") for weight in (kernel, matrix)]
    muon = Muon(0.6, iterations, SGD(sgd_momentum, 0.5), others_lr_mult=3)
    optimizer = create_optimizer(muon, fused_optimizers)
    optimizer.learning_rate, velocity, sgd_velocity = 0.1, 0, 0
    for _ in range(3):
        gradients = [rng.normal(size=weight.shape) for weight in (kernel, matrix)]
        optimizer.apply([keras.ops.array(gradient, "float32") for gradient in gradients], variables)
        velocity = 0.6 * velocity + gradients[0]
        u, s, v = np.linalg.svd((gradients[0] + 0.6 * velocity).reshape(-1, filter_count), False)
        s /= np.linalg.norm(s)
        for _ in range(iterations):
            s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
        kernel *= np.sqrt(filter_count) / np.linalg.norm(kernel)
        kernel -= 0.1 * (u * s @ v).reshape(kernel.shape)
        sgd_velocity = sgd_momentum * sgd_velocity + 0.3 * (gradients[1] + 0.5 * matrix)
        matrix -= sgd_velocity
    np.testing.assert_allclose(variables[0], kernel, atol=2e-5)
    np.testing.assert_allclose(variables[1], matrix, atol=2e-5)
