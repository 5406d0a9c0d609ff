"""Small nets and solvers for the tests of `trainer.caffe`, and helpers to compare with Caffe."""

from pathlib import Path

from benchmarks.prototxt import (
    make_conv,
    make_data_layer,
    make_dense,
    make_in_place_layers,
    make_loss_and_accuracy,
    make_pool,
)
from tests.support.prototxt import assert_close, write_file
from trainer.caffe.proto import weights

BODY = (
    make_conv("data", "conv", 4, 3)
    + make_in_place_layers("conv", "ReLU", "Dropout")
    + make_pool("conv", "pool", "MAX", 2, 2)
)
NET = (
    make_data_layer("db", 4, "scale: 0.01")
    + BODY
    + make_dense("pool", "fc", 4)
    + make_loss_and_accuracy("fc")
)
SOLVER = """net: "net.prototxt" base_lr: 0.01 momentum: 0.9 lr_policy: "fixed" max_iter: 12
            test_iter: 6 test_interval: 5 display: 4 snapshot: 5 snapshot_prefix: "snap/s" """
MULTIPLIERS = "param { lr_mult: 1.5 decay_mult: 2 } param { lr_mult: 2 decay_mult: 0 }"
COMPARISON_NET = (
    make_data_layer("db", 4, "scale: 0.01 mean_value: 100")
    + make_conv("data", "frozen", 3, 1, layer_settings="param { lr_mult: 0 } param { lr_mult: 0 }")
    + make_conv("frozen", "conv", 4, 3, "bias_term: false")
    + make_in_place_layers("conv", "BatchNorm", "Scale", "TanH")
    + make_pool("conv", "pool", "MAX", 3, 2)
    + make_dense("pool", "fc", 4, MULTIPLIERS)
    + make_loss_and_accuracy("fc")
)


def write_solver(name, settings):
    common = 'net: "net.prototxt" solver_mode: CPU weight_decay: 0.01 random_seed: 1'
    return write_file(f"{name}.prototxt", f'{common} snapshot_prefix: "{name}" {settings}')


def write_initial_weights(caffe):
    caffe(
        "caffe",
        "train",
        "-solver",
        write_solver("start", 'base_lr: 0 lr_policy: "fixed" max_iter: 1'),
    )
    return "start_iter_1.caffemodel"


def assert_same_snapshot(actual_stem, expected_stem, suffix=""):
    actual, expected = (
        weights.read_model(Path(f"{s}.caffemodel{suffix}")) for s in (actual_stem, expected_stem)
    )
    assert {n for n in actual if actual[n]} == {n for n in expected if expected[n]}
    for name in expected:
        for left, right in zip(actual[name], expected[name], strict=True):
            assert_close(left, right, message=name)
