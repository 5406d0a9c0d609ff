"""Each activation and its derivative, against the definition in float64."""

import math

import numpy as np
import pytest

from trainer.kernels.graph import Activation, Graph
from trainer.kernels.network import Network

DEFINITIONS = {
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
    "hard_sigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hard_silu": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_values_and_derivatives(name):
    x = np.float32([*np.linspace(-20, 20, 1000), -1e20, -200, 200, 1e20, np.nan])
    shape = 1, 1, len(x)
    node = Activation(inputs=(0,), output_shape=shape, function_name=name)
    network = Network(Graph((shape,), (node,), (1,)), 1, [True], 1)
    [values] = network.run_forward([x.reshape(1, *shape)])
    [derivatives] = network.run_backward([np.ones((1, *shape), np.float32)])
    function, x = DEFINITIONS[name], np.float64(x)
    np.testing.assert_allclose(values.ravel(), function(x), rtol=1e-6, atol=1e-6)
    step = 1e-6 * np.maximum(1, abs(x))
    expected = (function(x + step) - function(x - step)) / (2 * step)
    np.testing.assert_allclose(derivatives.ravel()[:-1], expected[:-1], rtol=0, atol=3e-6)
