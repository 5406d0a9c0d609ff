"""Every layer type's translation against its Keras form, which is tested against real Caffe."""

import itertools

import numpy as np
import onnx
import pytest

from benchmarks.prototxt import make_conv, make_layer, make_pool
from tests.support.prototxt import assert_close
from tests.support.raw_onnx import export_seeded_net, run_onnxruntime, run_opencv
from tests.trainer.caffe.net.test_layers import CASES as CAFFE_CASES
from tests.trainer.caffe.net.test_layers import XY, X, make_case
from trainer.caffe.net.layers import LAYERS
from trainer.caffe.onnx.layers import TRANSLATORS


def make_ssd_case(detection_settings, prior_settings="", location_count=1):
    """Three prior boxes in each cell, and three classes."""
    layers = ""
    for name, filters in (("loc", 12 * location_count), ("conf", 9)):
        layers += make_conv("x", name, filters, 3, "stride: 2")
        layers += make_layer("Permute", name, f"{name}_nhwc", "[order: [0, 2, 3, 1]]")
        layers += make_layer("Flatten", f"{name}_nhwc", f"{name}_flat")
    prior_settings = f"prior_box_param {{ min_size: 4 aspect_ratio: 2 {prior_settings} }}"
    detection_settings = f"detection_output_param {{ num_classes: 3 {detection_settings} }}"
    layers += make_layer("PriorBox", "loc x", "priors", prior_settings)
    layers += make_layer("Split", "priors", "priors_in priors_out")
    layers += make_layer(
        "DetectionOutput", "loc_flat conf_flat priors_in", "out", detection_settings
    )
    return {"x": (2, 2, 11, 9)}, layers


SMALLER = X | {"y": (2, 2, 4, 3)}
CASES = [
    *CAFFE_CASES,
    make_case("ConvolutionDepthwise", "convolution_param { kernel_size: 3 pad: 1 stride: 2 }"),
    make_case("Pooling", "[pool: AVE kernel_size: 3 stride: 2 pad: 1 ceil_mode: false]"),
    make_case("Pooling", "[kernel_size: 2 stride: 2 round_mode: FLOOR]"),
    make_case("BatchNorm", "[use_global_stats: false]"),
    make_case("ShuffleChannel", "shuffle_channel_param { group: 2 }", {"x": (2, 6, 3, 2)}),
    make_case("Axpy", inputs={"scale": (2, 4, 1, 1)} | XY),
    make_case("Axpy", inputs={"scale": (2, 4)} | XY),
    (X, make_layer("Power", "x", "large", "[scale: 9]") + make_layer("ReLU6", "large", "out")),
    make_case("Upsample", "[scale: 3]"),
    make_case("Interp", "[height: 9 width: 4]"),
    make_case("Interp", "[zoom_factor: 3 pad_beg: -1 pad_end: -2]"),
    make_case("Interp", "[shrink_factor: 2]"),
    make_case("Interp", inputs=SMALLER),
    make_case("Permute", "[order: [0, 3]]"),
    make_case("Normalize", "norm_param { across_spatial: false channel_shared: false }"),
    make_case("Normalize"),
    make_case("Flatten", "[axis: 1 end_axis: 2]"),
    make_case("Reshape", "[shape { dim: [4, 2, 42] }]"),
    (
        X,
        make_layer("DummyData", "", "y", "[shape { dim: [2, 1, 7, 6] } data_filler { value: 2 }]")
        + make_layer("Concat", "x y", "out"),
    ),
    make_ssd_case(
        "code_type: CENTER_SIZE nms_param { top_k: 12 } keep_top_k: 7 confidence_threshold: 0.1",
        "variance: [0.1, 0.1, 0.2, 0.2] step: 2",
    ),
    make_ssd_case("code_type: CENTER_SIZE clip: true background_label_id: -1", "clip: true"),
    make_ssd_case("code_type: CORNER_SIZE share_location: false", "img_size: 20", 3),
    make_ssd_case("variance_encoded_in_target: true background_label_id: 2", "offset: 0"),
    make_ssd_case("confidence_threshold: 1000"),
]


def create_inputs(input_shapes):
    rng = np.random.default_rng(1)
    inputs = {name: rng.standard_normal(shape, np.float32) for name, shape in input_shapes.items()}
    for name, values in inputs.items():
        if name == "label":
            values[...] = rng.integers(0, 3, values.shape)
        elif name.startswith("ties"):
            values[...] = values.round()
    return inputs


def test_every_layer_type_has_a_translation():
    assert set(TRANSLATORS) == {*LAYERS, "DummyData"}


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case[1].split('type: "')[1][:8])
def exported_case(request, tmp_path_factory):
    """The export's path, inputs of the declared shapes, and the original's outputs for them."""
    net, path = export_seeded_net(*request.param, tmp_path_factory.mktemp("net"))
    inputs = create_inputs(net.input_shapes)
    return path, inputs, net.forward(**inputs)


def test_layer_matches_in_onnxruntime(exported_case):
    path, inputs, expected = exported_case
    onnx.checker.check_model(path, full_check=True)
    actual = run_onnxruntime(path, inputs)
    assert list(actual) == list(expected)
    for name in expected:
        assert_close(actual[name], expected[name])


def test_layer_matches_in_opencv(exported_case):
    cv2 = pytest.importorskip("cv2", minversion="5")
    path, inputs, expected = exported_case
    actual = run_opencv(cv2, path, inputs, list(expected))
    for name in expected:
        assert_close(np.atleast_1d(actual[name]), np.atleast_1d(expected[name]))


@pytest.mark.parametrize("method", ["MAX", "AVE"])
def test_pooling_rounds_like_caffe_at_every_size(method):
    windows = [(2, 2, 0), (2, 2, 1), (3, 2, 0), (3, 2, 1), (3, 3, 2), (4, 3, 1), (5, 4, 3)]
    layers = "".join(
        make_pool("x", f"pool{window}".replace(" ", ""), method, *window) for window in windows
    )
    net, path = export_seeded_net({"x": (1, 1, 8, 8)}, layers)
    for size in itertools.pairwise(range(3, 10)):
        inputs = create_inputs({"x": (1, 1, *size)})
        actual = run_onnxruntime(path, inputs)
        for name, expected in net.forward(**inputs).items():
            assert_close(actual[name], expected, message=f"{name} at {size}")
