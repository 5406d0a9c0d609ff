"""The layers of Caffe's forks and of SSD, against NumPy arithmetic and hand-computed boxes."""

import numpy as np
import pytest

import trainer
from benchmarks.prototxt import make_layer
from tests.support.prototxt import assert_close, write_file
from trainer.caffe.net.layers.convolution import DEPTHWISE_TYPES
from trainer.errors import RecipeError

X = np.random.default_rng(0).normal(0, 5, (2, 6, 3, 4)).astype(np.float32)


def compute_top(layer_type, settings="", blobs=(), **inputs):
    text = "".join(
        make_layer("Input", "", name, f"[shape {{ dim: {list(np.shape(values))} }}]")
        for name, values in inputs.items()
    )
    text += make_layer(layer_type, " ".join(inputs), "out", settings)
    net = trainer.open_caffe_net(write_file("net.prototxt", text))
    if blobs:
        net.set_blobs({"out": blobs})
    return net.forward(**inputs)["out"]


@pytest.mark.parametrize(
    ("layer_type", "settings", "expected"),
    [
        ("ReLU6", "", X.clip(0, 6)),
        ("ShuffleChannel", "shuffle_channel_param { group: 2 }", X[:, [0, 3, 1, 4, 2, 5]]),
        ("Permute", "[order: [0, 2, 3, 1]]", X.transpose(0, 2, 3, 1)),
        ("Permute", "[order: 1]", X.transpose(1, 0, 2, 3)),
        ("Upsample", "[scale: 3]", X.repeat(3, 2).repeat(3, 3)),
        ("Normalize", "", X / np.sqrt((X**2).sum((1, 2, 3), keepdims=True))),
        ("Interp", "[shrink_factor: 2]", X[:, :, ::2, ::3]),
        ("Interp", "[zoom_factor: 1 pad_beg: -1]", X[:, :, 1:, 1:]),
        (
            "Pooling",
            "[kernel_size: 2 stride: 2 ceil_mode: false]",
            X[:, :, :2].reshape(2, 6, 1, 2, 2, 2).max((3, 5)),
        ),
    ],
)
def test_layer_matches_numpy(layer_type, settings, expected):
    assert_close(compute_top(layer_type, settings, x=X), expected)


def test_interp_aligns_corners():
    x = np.array([[[[0, 2], [4, 6]]]])
    expected = [[[[0, 1, 2], [2, 3, 4], [4, 5, 6]]]]
    assert_close(compute_top("Interp", "[zoom_factor: 2]", x=x), expected)
    assert_close(compute_top("Interp", "[height: 3 width: 3]", x=x), expected)
    assert_close(compute_top("Interp", x=x, y=expected), expected)


def test_axpy_scales_channels_and_adds():
    scale = X[:, :, :1, :1]
    assert_close(compute_top("Axpy", a=scale, x=X, y=X**2), scale * X + X**2)


def test_normalize_scales_each_channel_of_a_unit_vector():
    settings, scale = "norm_param { across_spatial: false channel_shared: false }", np.arange(6)
    expected = X / np.linalg.norm(X, axis=1, keepdims=True) * scale[:, None, None]
    assert_close(compute_top("Normalize", settings, [scale], x=X), expected)


@pytest.mark.parametrize("layer_type", DEPTHWISE_TYPES)
def test_depthwise_convolution_needs_no_group(layer_type):
    kernel = X[0, :, None]
    settings = "convolution_param { num_output: 6 kernel_h: 3 kernel_w: 4 bias_term: false }"
    expected = (X * X[0]).sum((2, 3), keepdims=True)
    assert_close(compute_top(layer_type, settings, [kernel], x=X), expected)


def test_prior_boxes_are_ordered_by_cell_and_then_size():
    settings = "prior_box_param { min_size: 2 max_size: 8 aspect_ratio: 4 variance: [1, 2, 3, 4] }"
    priors = compute_top("PriorBox", settings, x=np.ones((1, 1, 1, 2)), y=np.ones((1, 1, 10, 20)))
    boxes = np.array([[4, 4, 6, 6], [3, 3, 7, 7], [3, 4.5, 7, 5.5], [4.5, 3, 5.5, 7]])
    boxes = np.concatenate([boxes, boxes + np.array([10, 0, 10, 0])]) / [20, 10, 20, 10]
    assert_close(priors, [[boxes.ravel(), [1, 2, 3, 4] * 8]])


BOXES = [[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.6], [0.5, 0.5, 1, 1]]


def compute_detections(settings, offsets=0):
    scores = [[0, 0.8, 0, 0, 0.9, 0.5, 0, 0.4, 0], [1, 0, 0] * 3]
    return compute_top(
        "DetectionOutput",
        f"detection_output_param {{ num_classes: 3 {settings} }}",
        locations=np.broadcast_to(offsets, (2, 3, 4)).reshape(2, -1),
        scores=scores,
        priors=[[np.ravel(BOXES), np.full(12, 0.5)]],
    )[0, 0]


def test_detection_output_suppresses_overlaps_within_a_class():
    expected = [[0, 1, 0.9, *BOXES[1]], [0, 1, 0.4, *BOXES[2]], [0, 2, 0.5, *BOXES[1]]]
    assert_close(compute_detections("confidence_threshold: 0.1"), expected)
    assert_close(compute_detections("confidence_threshold: 0.1 keep_top_k: 2"), expected[::2])
    assert compute_detections("confidence_threshold: 1").tolist() == [
        [0] + [-1] * 6,
        [1] + [-1] * 6,
    ]


@pytest.mark.parametrize(
    ("settings", "offsets", "expected"),
    [
        ("", [0.2, 0, 0, 0], [0.1, 0, 0.5, 0.6]),
        ("code_type: CORNER_SIZE", [0.2, 0, 0, 0], [0.05, 0, 0.5, 0.6]),
        ("code_type: CENTER_SIZE", [1, 0, 0, 2 * np.log(2)], [0.25, -0.3, 0.75, 0.9]),
        ("clip: true variance_encoded_in_target: true", [0.2, 0, 1, 0], [0.2, 0, 1, 0.6]),
    ],
)
def test_detection_output_decodes_offsets(settings, offsets, expected):
    actual = compute_detections(f"confidence_threshold: 0.85 {settings}", offsets)
    assert_close(actual[0, 3:], expected)


@pytest.mark.parametrize(
    ("layer_type", "settings", "message"),
    [
        ("ShuffleChannel", "shuffle_channel_param { group: 4 }", "group=4 must divide"),
        ("Permute", "[order: [1, 1]]", r"order=\[1, 1\]"),
        ("Upsample", "[scale: 1.5]", "scale: 1.5"),
        ("Interp", "", "zoom_factor"),
        ("Dropout", "[scale_train: false]", "scale_train: false"),
    ],
)
def test_invalid_setting_is_named(layer_type, settings, message):
    with pytest.raises(RecipeError, match=message):
        compute_top(layer_type, settings, x=X)
