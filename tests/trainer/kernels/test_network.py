"""Single operations against NumPy in float64, on random shapes and thread counts."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.kernels import assert_close, install_guards
from trainer.kernels import winograd
from trainer.kernels.graph import Convolution, Graph, MaxPool, Pointwise
from trainer.kernels.network import Network
from trainer.kernels.operations import convolution

TILES = [(side - size + 1, size) for side in winograd.INPUT_TILE_SIZES for size in (3, 5)]


def compute_convolution(node, images, kernel, upstream):
    """Return the output and both gradients, one position of the kernel at a time."""
    (top, left), (height, width, _), margin = node.padding, node.output_shape, sum(node.size)
    padded = np.pad(np.float64(images), [(0, 0), (top, margin), (left, margin), (0, 0)])
    outputs, padded_gradient, kernel_gradient = 0, np.zeros_like(padded), np.zeros(kernel.shape)
    for y, x in np.ndindex(node.size):
        rows = slice(y, y + height * node.strides[0], node.strides[0])
        window = np.s_[:, rows, x : x + width * node.strides[1] : node.strides[1]]
        outputs = outputs + padded[window] @ kernel[y, x]
        padded_gradient[window] += np.float64(upstream) @ kernel[y, x].T
        kernel_gradient[y, x] = np.tensordot(padded[window], upstream, [(0, 1, 2)] * 2)
    return outputs, padded_gradient[:, top:-margin, left:-margin], kernel_gradient


def check_random_convolution(rng, size, strides):
    padding = tuple(int(rng.integers(side)) for side in size)
    height, width = (int(side + rng.integers(20)) for side in size)
    channel_count, filter_count = (int(2 ** rng.uniform(0, 6.5)) for _ in range(2))
    output_size = [
        ((height, width)[i] + padding[i] + int(rng.integers(size[i])) - size[i]) // strides[i] + 1
        for i in (0, 1)
    ]
    node = Convolution(
        inputs=(0,),
        output_shape=(*output_size, filter_count),
        size=size,
        strides=strides,
        padding=padding,
    )
    batch_size, thread_count = int(rng.integers(1, 14)), int(rng.integers(1, 5))
    needs_gradient = [(True, True), (False, True), (True, False)][rng.integers(3)]
    graph = Graph(((height, width, channel_count),), (node,), (1,))
    network = Network(graph, batch_size, needs_gradient, thread_count)
    for _ in range(2):  # the second pass finds the buffers as the first left them
        images, upstream = (np.float32(rng.normal(size=(batch_size, *x))) for x in graph.shapes)
        kernel = np.float32(rng.normal(size=(*size, channel_count, filter_count)))
        outputs, *gradients = compute_convolution(node, images, kernel, upstream)
        expected = [
            outputs,
            *(x for x, flag in zip(gradients, needs_gradient, strict=True) if flag),
        ]
        actual = network.run_forward([images, kernel]) + network.run_backward([upstream])
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)


@pytest.mark.parametrize(("tile_size", "size"), [tile for tile in TILES if tile[0] > 1])
def test_winograd_convolution_equals_the_definition(tile_size, size, monkeypatch):
    allocator = install_guards(monkeypatch)
    monkeypatch.setattr(convolution, "select_tile_size", lambda *arguments: tile_size)
    rng = np.random.default_rng([tile_size, size])
    for _ in range(8):
        check_random_convolution(rng, (size, size), (1, 1))
    allocator.assert_guards_intact()


def test_direct_convolution_equals_the_definition(monkeypatch):
    allocator, rng = install_guards(monkeypatch), np.random.default_rng(0)
    monkeypatch.setattr(convolution, "select_tile_size", lambda *arguments: 1)
    for _ in range(80):
        size, strides = (tuple(rng.integers(1, stop, 2).tolist()) for stop in (8, 4))
        check_random_convolution(rng, size, strides)
    for _ in range(20):  # these multiply the tensors in place
        check_random_convolution(rng, (1, 1), (1, 1))
    allocator.assert_guards_intact()


@pytest.mark.parametrize("features", [{"avx512f": True}, {"neon": True}], ids=["16", "4"])
def test_other_vector_widths_give_the_same_convolutions(features):
    """LLVM splits or widens such vectors for this processor."""
    program = f"""if True:
        from unittest import mock
        import numba, numpy
        with mock.patch("llvmlite.binding.get_host_cpu_features", lambda: {features}):
            from trainer.kernels.native import vectors
        from tests.trainer.kernels import test_network
        rng = numpy.random.default_rng(0)
        for tile_size, strides in ((1, (2, 1)), (4, (1, 1))) * 10:
            test_network.convolution.select_tile_size = lambda *arguments: tile_size
            test_network.check_random_convolution(rng, (3, 3), strides)
        print(vectors.LANE_COUNT)
    """
    output = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parents[3])
    assert int(output) == (16 if "avx512f" in features else 4)


def test_variance_keeps_its_digits_beside_a_large_mean():
    images = np.float32(np.random.default_rng(0).normal(3_000, 1, (9, 40, 40, 3)))
    node = Pointwise(inputs=(0,), output_shape=(40, 40, 3), epsilon=1e-5)
    network = Network(Graph(((40, 40, 3),), (node,), (1,)), 9, [False], 2)
    _, mean, variance = network.run_forward([images])
    np.testing.assert_allclose(mean, images.mean((0, 1, 2), np.float64), rtol=1e-6)
    np.testing.assert_allclose(variance, images.var((0, 1, 2), np.float64), rtol=1e-5)


def test_pool_gradient_goes_to_the_first_of_equal_maxima():
    node = MaxPool(inputs=(0,), output_shape=(1, 2, 1), size=(2, 2))
    network = Network(Graph(((2, 3, 1),), (node,), (1,)), 1, [True], 1)
    [maxima] = network.run_forward([np.float32([[0, 5, 5], [5, 5, 1]])[None, ..., None]])
    [gradient] = network.run_backward([np.float32([[1, 10]])[None, ..., None]])
    assert maxima.ravel().tolist() == [5, 5]
    assert gradient.ravel().tolist() == [0, 11, 0, 0, 0, 0]


def test_relu_keeps_a_nan_so_that_a_diverged_run_is_noticed():
    node = Pointwise(inputs=(0,), output_shape=(1, 1, 3), has_relu=True)
    network = Network(Graph(((1, 1, 3),), (node,), (1,)), 1, [False], 1)
    [outputs] = network.run_forward([np.float32([-1, np.nan, 2]).reshape(1, 1, 1, 3)])
    np.testing.assert_array_equal(outputs.ravel(), [0, np.nan, 2])


def test_bits_do_not_depend_on_which_thread_runs_a_task():
    """With more threads than cores, each run assigns the tasks differently."""
    rng, shape = np.random.default_rng(0), (16, 16, 16)
    nodes = (
        Convolution(inputs=(0,), output_shape=shape, size=(3, 3), padding=(1, 1)),
        Pointwise(inputs=(1, 0), output_shape=shape, has_scale=True, epsilon=1e-5, has_relu=True),
    )
    network = Network(Graph((shape,), nodes, (2,)), 61, [True] * 3, 5)
    arguments = [np.float32(rng.normal(size=x)) for x in ((61, *shape), (3, 3, 16, 16), 16)]
    results = {
        b"".join(map(bytes, network.run_forward(arguments) + network.run_backward(arguments[:1])))
        for _ in range(20)
    }
    assert len(results) == 1
