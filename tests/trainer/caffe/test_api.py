"""`trainer.open_caffe_net`. Expected values are computed with NumPy."""

from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import trainer
from benchmarks.prototxt import make_conv, make_dense, make_layer
from tests.support.prototxt import assert_close, write_file
from trainer.caffe.proto import weights
from trainer.caffe.proto.net_pb2 import Net
from trainer.errors import RecipeError

RNG = np.random.default_rng(0)
KERNEL, BIAS = RNG.normal(size=(3, 2, 3, 3)), RNG.normal(size=3)
INPUT = 'input: "data" input_dim: [1, 2, 5, 5]\n'
CONV = make_layer("Convolution", "data", "conv", "[num_output: 3 kernel_size: 3 stride: 2 pad: 0]")
RELU = make_layer("ReLU", "conv", "out")


def open_net(text, **options):
    weights.write_model(
        Path("w.caffemodel"), Net(layer=[{"name": "conv"}]), {"conv": [KERNEL, BIAS]}
    )
    return trainer.open_caffe_net(write_file("net.prototxt", text), "w.caffemodel", **options)


def convolve(x):
    windows = sliding_window_view(x, (3, 3), (2, 3))[:, :, ::2, ::2]
    return np.einsum("nchwij,ocij->nohw", windows, KERNEL) + BIAS[:, None, None]


@pytest.mark.parametrize(
    "inputs",
    [
        INPUT,
        'input: "data" input_dim: [0, 2, 1, 1]\n',
        make_layer(
            "MemoryData",
            "",
            "data label",
            "memory_data_param { batch_size: 1 channels: 2 height: 5 width: 5 }",
        ),
    ],
)
def test_forward_takes_any_size_and_returns_named_blobs(inputs):
    net = open_net(inputs + CONV + RELU)
    for shape in [(1, 2, 3, 4), (1, 2, 8, 5), (1, 2, 10, 6), (3, 2, 7, 9)]:
        x = RNG.normal(size=shape)
        blobs = net.forward(blobs=["conv"], data=x)
        assert list(blobs) == ["out", "conv"]
        assert_close(blobs["conv"], convolve(x))
        assert_close(blobs["out"], convolve(x).clip(0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": 0}, r"expected the inputs \['data'\], but got \['x'\]"),
        ({"data": np.ones((2, 5, 5))}, "with 4 axes"),
        ({"data": np.ones((1, 2, 9, 9))}, r'cannot take data=\(1, 2, 9, 9\).*layer "fc"'),
        ({"blobs": ["convv"]}, r'no blob "convv" \(did you mean conv\?\)'),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    net = open_net(INPUT + CONV + make_dense("conv", "fc", 2), allow_missing=True)
    with pytest.raises(RecipeError, match=message):
        net.forward(**arguments)


def test_layer_without_weights_is_refused():
    with pytest.raises(RecipeError, match="no weights for extra"):
        open_net(INPUT + CONV + make_conv("conv", "extra", 1, 1))


def test_only_fields_that_can_change_the_result_are_refused():
    inert = CONV.replace("pad: 0", "cudnn_math_override: 1 weight_filler { diag: 1 }")
    training = make_layer(
        "Python", "data", "x", "python_param { layer: 'A' } include { phase: TRAIN }"
    )
    x = RNG.normal(size=(1, 2, 5, 5))
    assert_close(open_net(INPUT + training + inert).forward(data=x)["conv"], convolve(x))
    with pytest.raises(RecipeError, match=r"(?s)line 2: the field hole.*the layer type Python"):
        open_net(INPUT + CONV.replace("pad: 0", "hole: 2") + training.replace("TRAIN", "TEST"))


def test_caffemodel_of_a_fork_with_other_field_numbers_loads():
    net = Net(layer=[{"name": "conv", "convolution_param": {"weight_filler": {"type": "xx"}}}])
    weights.write_model(path := Path("w.caffemodel"), net, {"conv": [KERNEL, BIAS]})
    # The filler becomes bytes that are not a message.
    path.write_bytes(path.read_bytes().replace(b"\x0a\x02xx", b"\xff" * 4))
    actual = trainer.open_caffe_net(write_file("net.prototxt", INPUT + CONV), path).get_blobs()
    assert_close(actual["conv"][0], KERNEL)
