"""`export --raw`: names, dynamic axes, the check and the errors."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import trainer
from benchmarks.prototxt import make_conv, make_dense, make_in_place_layers, make_layer, make_pool
from tests.support.raw_onnx import export_seeded_net, run_onnxruntime, write_seeded_net
from tests.support.training import invoke_trainer
from trainer.caffe.onnx.layers import TRANSLATORS, elementwise
from trainer.caffe.proto.net_pb2 import Net
from trainer.errors import RecipeError, RunError
from trainer.inference.export.raw_checks import describe_blob_difference

IMAGE = {"data": (1, 3, 8, 8)}
CONV = make_conv("data", "conv", 4, 3, "pad: 1")
UPSAMPLED = make_pool("data", "pool", "MAX", 4, 4) + make_layer(
    "Upsample", "pool", "up", "[scale: 4]"
)


def get_shapes(values):
    return {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in values
    }


def test_nodes_have_layer_names_and_tensors_have_blob_names():
    layers = make_in_place_layers("data", "TanH") + CONV + make_in_place_layers("conv", "ReLU")
    layers += make_layer("Sigmoid", "conv", "score", name="head") + make_pool(
        "conv", "pool", "MAX", 2, 2
    )
    graph = onnx.load(export_seeded_net(IMAGE, layers)[1]).graph
    assert [(node.name, node.op_type) for node in graph.node] == [
        ("data_TanH", "Tanh"),
        ("conv", "Conv"),
        ("conv_ReLU", "Relu"),
        ("head", "Sigmoid"),
        ("pool", "MaxPool"),
    ]
    assert graph.node[2].output == ["conv"]
    assert [value.name for value in (*graph.input, *graph.output)] == ["data", "pool", "score"]


@pytest.mark.parametrize(
    ("layers", "expected_shape"),
    [
        (CONV, ["batch", 3, "height", "width"]),
        (UPSAMPLED + make_layer("Eltwise", "data up", "sum"), ["batch", 3, "height", "width"]),
        (CONV + make_dense("conv", "scores", 2), ["batch", 3, 8, 8]),
        (make_layer("Bias", "data", "out", "[axis: 0 num_axes: 2]"), [1, 3, "height", "width"]),
        (make_layer("Reshape", "data", "out", "[shape { dim: [1, 192] }]"), [1, 3, 8, 8]),
    ],
)
def test_axes_are_dynamic_where_the_net_allows(layers, expected_shape):
    graph = onnx.load(export_seeded_net(IMAGE, layers)[1]).graph
    assert get_shapes(graph.input) == {"data": expected_shape}


def test_command_writes_a_net_that_takes_any_size():
    prototxt, caffemodel = write_seeded_net(IMAGE, make_pool("data", "pool", "AVE", 3, 2, 1))
    arguments = "--weights", caffemodel, "--format", "onnx", "--raw", "--out", "net.onnx"
    result = invoke_trainer("export", prototxt, *arguments)
    assert (result.exit_code, result.stdout) == (0, "net.onnx\n")
    pooled = run_onnxruntime("net.onnx", {"data": np.ones((5, 3, 4, 4), np.float32)})["pool"]
    # Real Caffe's values: its divisor counts the padding, but not the overhang.
    np.testing.assert_allclose(np.diag(pooled[4, 2]), [4 / 9, 1, 1 / 4], 1e-6)


def test_wrong_translation_keeps_the_existing_file(monkeypatch):
    monkeypatch.setitem(TRANSLATORS, "TanH", elementwise.create_unary_translator("Sigmoid"))
    Path("net.onnx").write_text("earlier")
    with pytest.raises(RunError, match=r'"out" is off by .* so it was not kept'):
        export_seeded_net(IMAGE, make_layer("TanH", "data", "out"))
    assert Path("net.onnx").read_text() == "earlier"


def test_detections_match_in_any_order_but_not_with_other_boxes():
    net = Net(layer=[{"type": "DetectionOutput", "top": ["out"]}])
    rows = np.random.default_rng(0).random((1, 1, 20, 7))
    assert describe_blob_difference(net, "out", rows[:, :, ::-1], rows) is None
    assert "only 10 of 20" in describe_blob_difference(net, "out", rows[:, :, :10], rows)
    assert "only 0 of 20" in describe_blob_difference(net, "out", rows + np.eye(7)[6] / 100, rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "litert"}, '--raw needs --format onnx, not "litert"'),
        ({"scale": 2}, "--scale cannot be combined with --raw"),
        ({"weights": None}, "--raw needs --weights"),
    ],
)
def test_inapplicable_options_are_rejected(options, message):
    prototxt, caffemodel = write_seeded_net(IMAGE, CONV)
    with pytest.raises(RunError, match=message):
        trainer.export(
            prototxt, raw=True, out="out", **{"format": "onnx", "weights": caffemodel} | options
        )


def test_random_dummy_data_is_rejected():
    settings = '[shape { dim: 2 } data_filler { type: "gaussian" }]'
    with pytest.raises(RecipeError, match=r'layer "noise" .*gaussian'):
        export_seeded_net(IMAGE, CONV + make_layer("DummyData", "", "noise", settings))
