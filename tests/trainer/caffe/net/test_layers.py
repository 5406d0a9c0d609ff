"""Every layer type against real Caffe: outputs, gradients and batch-norm statistics.

Each input is the learned blob of a Bias layer, so that one caffemodel carries all the values,
and the inputs' gradients come back with the weights'.
"""

import random
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from benchmarks.prototxt import make_conv, make_dense, make_in_place_layers, make_layer, make_pool
from tests.support import CAFFE_ORACLE_PATH
from tests.support.prototxt import assert_close
from trainer.caffe.data.factory import DataLayerFactory
from trainer.caffe.net.builder import CaffeNet
from trainer.caffe.net.layers import LAYERS
from trainer.caffe.net.layers.convolution import DEPTHWISE_TYPES
from trainer.caffe.net.parameters import ParameterStore
from trainer.caffe.proto import weights
from trainer.caffe.proto.net_pb2 import TRAIN, Net
from trainer.engines.tensorflow.rewrites.rewriter import REWRITES, rewrite_model
from trainer.errors import RecipeError
from trainer.models import serialization

IMAGE = (2, 4, 7, 6)
X, XY, ROWS = {"x": IMAGE}, {"x": IMAGE, "y": IMAGE}, {"x": (6, 5)}
LABELLED, PIXELWISE = ROWS | {"label": (6,)}, X | {"label": (2, 1, 7, 6)}
PAIRS = ROWS | {"y": (6, 5), "label": (6,)}


def make_case(layer_type, settings="", inputs=X, tops="out"):
    return inputs, make_layer(layer_type, " ".join(inputs), tops, settings)


def make_convolution_cases(layer_type):
    return [
        make_case(layer_type, f"[num_output: {filters} {settings}]")
        for filters, settings in [
            (3, "kernel_size: 3"),
            (3, "kernel_size: 3 pad: 1 bias_term: false"),
            (3, "kernel_size: 3 pad: 1 stride: 2"),
            (3, "kernel_h: 2 kernel_w: 3 stride_h: 3 stride_w: 1 pad_h: 0 pad_w: 2"),
            (3, "kernel_size: 1 kernel_size: 2 stride: 3"),
            (3, "kernel_size: 2 dilation: 2 dilation: 3 pad: 1"),
            (6, "kernel_size: 3 group: 2 dilation: 2 stride: 2 pad: 2"),
            (8, "kernel_size: 3 group: 4 pad: 1 stride: 2"),
            (4, "kernel_size: 2 group: 4 stride_h: 1 stride_w: 2"),
        ]
    ] + [make_case(layer_type, "[num_output: 2 kernel_size: 2]", XY, "a b")]


SHARED = 'param { name: "w" } param { name: "b" }'
# Caffe 1.0 lacks these types, so test_fork_layers.py checks them.
FORK_TYPES = {
    *DEPTHWISE_TYPES,
    *("Axpy", "Interp", "ReLU6", "ShuffleChannel", "Upsample"),
    *("DetectionOutput", "Normalize", "Permute", "PriorBox"),
}
CASES = [
    *(
        make_case("Crop", settings, X | {"y": shape})
        for settings, shape in [
            ("", (1, 1, 3, 6)),
            ("[axis: 1 offset: 1]", (2, 3, 4, 2)),
            ("[axis: 0 offset: [1, 0, 3, 2]]", (1, 2, 4, 3)),
        ]
    ),
    make_case("Crop", "[axis: -1 offset: 2]", ROWS | {"y": (1, 3)}),
    *(make_case("Tile", f"[axis: {axis} tiles: 2]") for axis in (0, 1, -1)),
    *(
        make_case("Reduction", f"reduction_param {{ {settings} }}")
        for settings in (
            "axis: 1",
            "axis: 2 operation: ASUM coeff: -2",
            "axis: -1 operation: SUMSQ",
            "operation: MEAN",
        )
    ),
    make_case("Threshold", "threshold_param { threshold: 1 }", {"ties": IMAGE}),
    *(
        make_case("MVN", f"mvn_param {{ {settings} }}", inputs)
        for settings, inputs in [
            ("", X),
            ("normalize_variance: false", X),
            ("across_channels: true", X),
            ("across_channels: true", ROWS),
        ]
    ),
    *make_convolution_cases("Convolution"),
    *make_convolution_cases("Deconvolution"),
    *(
        make_case("Pooling", f"[pool: {method} {settings}]")
        for method in ("MAX", "AVE")
        for settings in (
            "kernel_size: 2 stride: 2",
            "kernel_size: 3 stride: 2",
            "kernel_size: 3 pad: 1",
            "kernel_size: 3 stride: 2 pad: 1",
            "kernel_size: 3 stride: 3 pad: 2",
            "kernel_h: 4 kernel_w: 2 stride_h: 1 stride_w: 3 pad_h: 2 pad_w: 0",
            "global_pooling: true",
        )
    ),
    make_case("Pooling", "[kernel_size: 3 stride: 2]", {"ties": (1, 1, 32, 32)}),
    make_case("Pooling", "[kernel_size: 2 stride: 2]", {"ties": (2, 3, 4, 4)}),
    make_case("LRN", "[local_size: 3 alpha: 0.5 beta: 0.6 k: 2]"),
    make_case("LRN", "[local_size: 5 alpha: 0.0001]"),
    make_case("LRN", "[local_size: 3 alpha: 0.5 k: 2 norm_region: WITHIN_CHANNEL]"),
    *(
        make_case("BatchNorm", "[moving_average_fraction: 0.9]", {"x": s})
        for s in (IMAGE, (6, 5), (3, 4, 5))
    ),
    make_case("BatchNorm", "[use_global_stats: true eps: 0.01]"),
    make_case("BatchNorm", "phase: TEST", ROWS),
    (
        X,
        make_conv("x", "out", 3, 3, "bias_term: false")
        + make_in_place_layers("out", "BatchNorm", "Scale", "ReLU"),
    ),
    (
        X,
        make_layer("BatchNorm", "x", "out", "[use_global_stats: true]")
        + make_layer("Scale", "out", "out"),
    ),
    *(
        make_case(layer_type, f"[axis: {axis} num_axes: {count} {more}]")
        for layer_type, more in (("Scale", "bias_term: true"), ("Bias", ""))
        for axis, count in ((1, 1), (0, 2), (2, -1), (-1, 1), (1, 0))
    ),
    make_case("Scale", "[axis: 0]", X | {"y": (2, 4)}),
    make_case("Scale", "[axis: 1 bias_term: true]", X | {"y": (4, 7)}),
    make_case("Bias", "[axis: 0]", XY),
    make_case("InnerProduct", "[num_output: 3]"),
    make_case("InnerProduct", "[num_output: 3 transpose: true bias_term: false]"),
    make_case("InnerProduct", "[num_output: 3 axis: 2]"),
    make_case("InnerProduct", "[num_output: 3 axis: -1]"),
    *(
        make_case(layer_type)
        for layer_type in ("ReLU", "PReLU", "ELU", "Sigmoid", "TanH", "AbsVal", "BNLL", "Exp")
    ),
    *(
        make_case(layer_type, "", {"ties": IMAGE})
        for layer_type in ("ReLU", "PReLU", "ELU", "AbsVal", "BNLL")
    ),
    make_case("ReLU", "[negative_slope: -0.3]"),
    make_case("PReLU", "[channel_shared: true]"),
    make_case("PReLU", "", ROWS),
    make_case("ELU", "[alpha: 0.4]"),
    make_case("Power", "[scale: 2 shift: 1]"),
    make_case("Power", "[power: 2 scale: -0.5]"),
    make_case("Power", "[power: 0.7 scale: 0.5 shift: 3]"),
    make_case("Exp", "[base: 2 scale: 0.5 shift: 1]"),
    make_case("Log", "[shift: 6]"),
    make_case("Log", "[base: 10 scale: 2 shift: 12]"),
    make_case("Dropout", "phase: TEST"),
    *(make_case("Softmax", f"[axis: {axis}]") for axis in (0, 1, 2, -1)),
    make_case("Eltwise", "[coeff: 2 coeff: -1]", XY),
    make_case("Eltwise", "[operation: PROD]", XY | {"z": IMAGE}),
    make_case("Eltwise", "[operation: MAX]", {f"ties{n}": IMAGE for n in range(3)}),
    *(make_case("Concat", f"[axis: {axis}]", XY) for axis in (0, 1, 2, -1)),
    make_case("Concat", "[concat_dim: 0]", ROWS | {"y": (1, 5)}),
    make_case("Slice", "", tops="a b"),
    make_case("Slice", "[slice_dim: 0]", tops="a b"),
    make_case("Slice", "[axis: 2 slice_point: 1 slice_point: 5]", tops="a b c"),
    make_case("Split", tops="a b"),
    make_case("Flatten"),
    make_case("Flatten", "[axis: 0 end_axis: -2]"),
    make_case("Reshape", "[shape { dim: 0 dim: -1 dim: 2 dim: 3 }]"),
    make_case("Reshape", "[shape { dim: 2 dim: 2 } axis: 1 num_axes: 1]"),
    make_case("Reshape", "[shape { dim: 1 } axis: -1 num_axes: 0]", ROWS),
    (X, make_layer("Slice", "x", "a b") + make_layer("Silence", "a", "")),
    *(
        make_case("ArgMax", f"[{settings}]", {"ties": shape})
        for shape in (IMAGE, (6, 5))
        for settings in (
            "",
            "top_k: 3 out_max_val: true",
            "axis: 1 top_k: 2",
            "axis: -1 out_max_val: true",
        )
    ),
    make_case("SoftmaxWithLoss", "", LABELLED),
    make_case("SoftmaxWithLoss", "", {"huge": (6, 5), "label": (6,)}),
    make_case("SoftmaxWithLoss", "loss_weight: 0.5", LABELLED),
    make_case("SoftmaxWithLoss", "softmax_param { axis: 2 }", X | {"label": (2, 4, 6)}),
    *(
        make_case(layer_type, f"[{settings}]", inputs)
        for layer_type, inputs in (
            ("SoftmaxWithLoss", PIXELWISE),
            ("SigmoidCrossEntropyLoss", X | {"label": IMAGE}),
        )
        for settings in (
            "",
            "normalize: false",
            "normalize: true ignore_label: 1",
            *(
                f"ignore_label: 2 normalization: {m}"
                for m in ("FULL", "VALID", "BATCH_SIZE", "NONE")
            ),
        )
    ),
    make_case("EuclideanLoss", "", XY),
    make_case("EuclideanLoss", "loss_weight: 3", X | {"y": (2, 168)}),
    make_case("HingeLoss", "", LABELLED),
    make_case("HingeLoss", "[norm: L2]", LABELLED),
    make_case("ContrastiveLoss", "[margin: 4]", PAIRS),
    make_case("ContrastiveLoss", "[margin: 12 legacy_version: true]", PAIRS),
    make_case("Accuracy", "", {"ties": (60, 3), "label": (60,)}),
    make_case(
        "Accuracy", "[top_k: 2 ignore_label: 0]", {"ties": IMAGE, "label": (2, 7, 6)}, "all each"
    ),
    # Wiring: shared and tied blobs, a loss with no top, a weight on any top, a stopped gradient.
    (
        XY,
        make_conv("x", "a", 2, 3, layer_settings=SHARED)
        + make_conv("y", "b", 2, 3, layer_settings=SHARED),
    ),
    (
        ROWS,
        make_dense("x", "code", 3, 'param { name: "w" }')
        + make_layer(
            "InnerProduct", "code", "out", '[num_output: 5 transpose: true] param { name: "w" }'
        ),
    ),
    (
        ROWS,
        make_dense("x", "code", 3, 'param { name: "w" share_mode: PERMISSIVE }')
        + make_dense("code", "out", 5, 'param { name: "w" share_mode: PERMISSIVE }'),
    ),
    (
        LABELLED,
        make_dense("x", "a", 3)
        + make_layer("SoftmaxWithLoss", "a label", "")
        + make_dense("a", "out", 2),
    ),
    (
        XY,
        make_layer("TanH", "y", "a")
        + make_layer("Eltwise", "x a", "out", "propagate_down: true propagate_down: false"),
    ),
]


def make_random_case(seed):
    """Make a chain of image layers with random geometry. Invalid chains are resampled."""
    rng = random.Random(seed)
    inputs = {"x": (2, 4, rng.randint(8, 15), rng.randint(8, 15))}

    def sample_window(get_max_pad):
        sizes = [rng.randint(1, 4) for _ in "hw"]
        return " ".join(
            f"kernel_{a}: {k} stride_{a}: {rng.randint(1, 3)} pad_{a}: "
            f"{rng.randint(0, get_max_pad(k))}"
            for a, k in zip("hw", sizes, strict=True)
        )

    def sample_convolution_settings():
        groups, dilation = rng.choice([1, 1, 2, 4]), rng.randint(1, 2)
        return f"[num_output: 4 group: {groups} dilation: {dilation} {sample_window(lambda k: 2)}]"

    makers = [
        lambda: ("Convolution", sample_convolution_settings()),
        lambda: ("Deconvolution", sample_convolution_settings()),
        lambda: ("Pooling", f"[pool: AVE {sample_window(lambda k: k - 1)}]"),
        lambda: ("Pooling", f"[pool: MAX {sample_window(lambda k: k - 1)}]"),
        lambda: (
            "LRN",
            f"[alpha: 0.3 local_size: {rng.choice([1, 3, 5])} norm_region: {rng.randint(0, 1)}]",
        ),
        lambda: (rng.choice(["ReLU", "PReLU", "ELU", "Scale", "Bias"]), ""),
    ]
    while True:
        chain = [rng.choice(makers)() for _ in range(4)]
        text = "".join(
            make_layer(k, f"t{n - 1}" if n else "x", f"t{n}", s) for n, (k, s) in enumerate(chain)
        )
        try:
            build_net(prepend_input_layers(inputs, text))
        except RecipeError:
            continue
        return inputs, text


def prepend_input_layers(inputs, text):
    sources = ""
    for name, shape in inputs.items():
        dims = " ".join(f"dim: {size}" for size in shape)
        sources += make_layer("DummyData", "", f"zero_{name}", f"[shape {{ {dims} }}]")
        frozen = "param { lr_mult: 0 }" if name == "label" else ""
        sources += make_layer("Bias", f"zero_{name}", name, f"[axis: 0 num_axes: -1] {frozen}")
    return sources + text


def build_net(text):
    definition = text_format.Parse(text, Net(state={"phase": TRAIN}))
    return CaffeNet(definition, ParameterStore(0), DataLayerFactory(0))


def write_case(case_index, inputs, text, directory):
    """Give each output a random weight in the loss, and every blob a random value."""
    text = prepend_input_layers(inputs, text)
    backward = not any(name in text for name in ("ArgMax", "Accuracy", "Threshold"))
    for output in build_net(text).outputs:
        if backward and output.shape:
            settings = "[axis: 0 num_axes: -1] param { lr_mult: 0 } loss_weight: 1"
            text += make_layer("Scale", output.name, f"weighted_{output.name}", settings)
    net, rng = build_net(text), np.random.default_rng(case_index)
    norms = {x.name for x in net.definition.layer if x.type == "BatchNorm"}
    for name, group in net.parameters.by_layer.items():
        for parameter in group:
            values = rng.normal(size=parameter.shape)
            if name == "label":
                values = rng.integers(0, 3, parameter.shape)
            elif name.startswith("ties"):
                values = values.round()
            values = (
                np.abs(values) + 0.5 if name in norms else values * (200 if name == "huge" else 1)
            )
            parameter.variable.assign(parameter.to_keras(np.asarray(values, np.float32)))
    stem = directory / f"{case_index:03d}{'-backward' if backward else ''}"
    stem.with_suffix(".prototxt").write_text(text)
    weights.write_model(stem.with_suffix(".caffemodel"), net.definition, net.get_blobs())
    return net, stem.with_suffix(".npz"), backward


RANDOM_NET_COUNT = 40


@pytest.fixture(scope="module")
def cases(caffe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("nets")
    all_cases = [*CASES, *map(make_random_case, range(RANDOM_NET_COUNT))]
    prepared = [
        write_case(case_index, *case, directory) for case_index, case in enumerate(all_cases)
    ]
    caffe("python", CAFFE_ORACLE_PATH, directory)
    return prepared


@pytest.mark.parametrize("case_index", range(len(CASES) + RANDOM_NET_COUNT))
def test_outputs_and_gradients_match_caffe(cases, case_index):
    net, results, backward = cases[case_index]
    expected, prototxt = np.load(results), Path(results.with_suffix(".prototxt")).read_text()
    with tf.GradientTape() as tape:
        actual = net.compute_objective(
            rewrite_model(net.model, REWRITES), net.data_layers.read_samples(np.arange(1)), True
        )
    assert {f"output {o.name}" for o in net.outputs} == {
        k for k in expected if k.startswith("output")
    }
    for output in net.outputs:
        assert_close(actual[output.key][0], expected[f"output {output.name}"], message=prototxt)
    blobs = [
        (f"{name} {n}", p) for name, g in net.parameters.by_layer.items() for n, p in enumerate(g)
    ]
    gradients = tape.gradient(
        actual["loss"], [p.variable.value for _, p in blobs], unconnected_gradients="zero"
    )
    for (key, parameter), gradient in zip(blobs, gradients, strict=True):
        assert_close(
            parameter.blob,
            expected[f"value {key}"].reshape(parameter.shape),
            message=f"{key} of\n{prototxt}",
        )
        if backward and parameter.spec.lr_mult:
            assert_close(
                parameter.to_caffe(gradient),
                expected[f"gradient {key}"].reshape(parameter.shape),
                message=f"{key} of\n{prototxt}",
            )


@pytest.mark.parametrize(
    "layer_type",
    [
        name
        for name, entry in LAYERS.items()
        if not entry.is_loss_or_metric and name not in FORK_TYPES
    ],
)
def test_layer_round_trips_through_keras_file(layer_type):
    for inputs, text in [case for case in CASES if f'"{layer_type}"' in case[1]][1::4] or [
        next(case for case in CASES if f'"{layer_type}"' in case[1])
    ]:
        net = build_net(prepend_input_layers(inputs, text))
        rng, model = np.random.default_rng(0), net.build_inference_model()
        model.set_weights([rng.uniform(0.5, 1, weight.shape) for weight in model.weights])
        model.save("net.keras")
        tops = keras.tree.pack_sequence_as(
            model.input, net.data_layers.compute_tops(net.data_layers.read_samples(np.arange(1)))
        )
        loaded = serialization.load_model(Path("net.keras"))
        keras.tree.map_structure(assert_close, loaded(tops), model(tops))


def test_cases_cover_every_layer_type():
    assert [
        layer_type
        for layer_type in LAYERS
        if layer_type not in FORK_TYPES and not any(f'"{layer_type}"' in text for _, text in CASES)
    ] == []


def compute_output(text, inputs, **values):
    net = build_net(prepend_input_layers(inputs, text))
    if values:
        net.parameters.load_blobs(
            {n: list(map(np.float32, blobs)) for n, blobs in values.items()}, "test"
        )
    return net.compute_objective(net.model, net.data_layers.read_samples(np.arange(1)), True)[
        "out"
    ][0].numpy()


def test_caffe_specific_semantics_match_analytic_values():
    for side, pooled in ((32, 16), (7, 3)):
        assert (
            compute_output(make_pool("x", "out", "MAX", 3, 2), {"x": (1, 1, side, side)}).shape[2]
            == pooled
        )
    ones = np.ones((1, 1, 3, 3))
    assert compute_output(make_pool("x", "out", "AVE", 3, 1, 1), {"x": ones.shape}, x=[ones])[
        0, 0, 0, 0
    ] == pytest.approx(4 / 9)
    ramp = np.arange(8).reshape(1, 2, 2, 2)
    identity = [np.eye(8), np.zeros(8)]
    assert compute_output(
        make_dense("x", "out", 8), {"x": ramp.shape}, x=[ramp], out=identity
    ).tolist() == [list(range(8))]
    norm = make_layer("BatchNorm", "x", "out", "[use_global_stats: true eps: 1]")
    for factor, expected in ((10, (7 - 2) / 5**0.5), (0, 7)):
        actual = compute_output(norm, {"x": (1, 1)}, x=[[[7]]], out=[[20], [40], [factor]])
        assert actual.item() == pytest.approx(expected)
    tens = np.full((1, 7, 1, 1), 10)
    actual = compute_output(
        make_layer("LRN", "x", "out", "[alpha: 0.0001]"), {"x": tens.shape}, x=[tens]
    )
    assert actual[0, 3].item() == pytest.approx(10 * (1 + 2e-5 * 500) ** -0.75)


def test_dropout_rescales_retained_values():
    actual = compute_output(
        make_layer("Dropout", "x", "out", "[dropout_ratio: 0.75]"),
        {"x": (100, 100)},
        x=[np.ones((100, 100))],
    )
    assert set(actual.ravel()) == {0, 4}
    assert actual.mean() == pytest.approx(1, abs=0.06)
