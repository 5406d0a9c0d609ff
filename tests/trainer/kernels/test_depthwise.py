"""Depthwise convolutions of random shapes, against sums of shifted arrays in float64."""

import numpy as np
import pytest

from tests.support.kernels import assert_close, install_guards
from trainer.kernels.graph import DepthwiseConvolution, Graph
from trainer.kernels.network import Network
from trainer.kernels.operations import depthwise


@pytest.mark.parametrize("seed", range(40))
def test_outputs_and_gradients(seed, monkeypatch):
    allocator, rng = install_guards(monkeypatch), np.random.default_rng(seed)
    monkeypatch.setattr(depthwise, "_BAND_SIZE", int(rng.integers(3000)))
    size, strides, before, after = (
        tuple(rng.integers(*bounds, 2).tolist()) for bounds in ((1, 6), (1, 4), (0, 4), (0, 4))
    )
    image_size = np.maximum(rng.integers(1, 12, 2), np.subtract(size, before) - after).tolist()
    batch_size, channel_count = int(rng.integers(1, 6)), int(rng.integers(1, 80))
    images = np.float32(rng.normal(size=(batch_size, *image_size, channel_count)))
    kernel = np.float32(rng.normal(size=(*size, channel_count, 1)))
    padded = np.pad(np.float64(images), [(0, 0), *zip(before, after, strict=True), (0, 0)])
    height, width = (np.subtract(padded.shape[1:3], size) // strides + 1).tolist()
    upstream = np.float32(rng.normal(size=(batch_size, height, width, channel_count)))
    outputs, padded_gradient, kernel_gradient = (
        np.zeros(x.shape) for x in (upstream, padded, kernel)
    )
    for y, x in np.ndindex(size):
        window = np.s_[
            :,
            y : y + height * strides[0] - strides[0] + 1 : strides[0],
            x : x + width * strides[1] - strides[1] + 1 : strides[1],
        ]
        outputs += padded[window] * kernel[y, x, :, 0]
        padded_gradient[window] += upstream * kernel[y, x, :, 0]
        kernel_gradient[y, x, :, 0] = (padded[window] * upstream).sum((0, 1, 2))
    image_gradient = padded_gradient[:, before[0] :, before[1] :][
        :, : image_size[0], : image_size[1]
    ]

    node = DepthwiseConvolution(
        inputs=(0,), output_shape=outputs.shape[1:], size=size, strides=strides, padding=before
    )
    graph = Graph((images.shape[1:],), (node,), (1,))
    network = Network(graph, batch_size, [True, True], int(rng.integers(1, 4)))
    first, second = (
        network.run_forward([images, kernel]) + network.run_backward([upstream]) for _ in range(2)
    )
    for actual, repeated, expected in zip(
        first, second, (outputs, image_gradient, kernel_gradient), strict=True
    ):
        assert_close(actual, expected, 1e-6)
        np.testing.assert_array_equal(repeated, actual)
    allocator.assert_guards_intact()
