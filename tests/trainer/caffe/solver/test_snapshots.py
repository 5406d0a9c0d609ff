"""Snapshots, in both directions between Caffe and `trainer`."""

from pathlib import Path

import pytest

from benchmarks.prototxt import make_dense, make_in_place_layers
from tests.support.caffe_solvers import (
    COMPARISON_NET,
    MULTIPLIERS,
    NET,
    SOLVER,
    assert_same_snapshot,
    write_initial_weights,
    write_solver,
)
from tests.support.prototxt import parse_log_values, run_trainer_caffe, write_file
from tests.support.training import invoke_trainer


@pytest.mark.usefixtures("solver_project")
def test_hdf5_snapshot_rejects_slash_in_layer_name():
    write_file("net.prototxt", NET.replace('name: "conv"', 'name: "conv/3x3"'))
    file = write_file("solver.prototxt", SOLVER + "snapshot_format: HDF5")
    assert 'such as "conv/3x3"' in invoke_trainer("caffe", "train", "-solver", file).stderr


@pytest.mark.usefixtures("comparison_project")
@pytest.mark.parametrize(
    ("rule", "suffix"),
    [
        ("momentum: 0.9", ""),
        ('type: "Adam" momentum: 0.9 delta: 0.001 snapshot_format: HDF5', ".h5"),
    ],
)
def test_snapshots_resume_in_both_directions(caffe, rule, suffix):
    # Six steps are one pass, so Caffe's restart at the first record changes nothing.
    settings = (
        f'{rule} base_lr: 0.02 lr_policy: "step" gamma: 0.5 stepsize: 4 max_iter: 9 snapshot: 6'
    )
    start = write_initial_weights(caffe)
    caffe("caffe", "train", "-solver", write_solver("caffe", settings), "-weights", start)
    run_trainer_caffe("train", "-solver", write_solver("trainer", settings), "-weights", start)
    run_trainer_caffe(
        "train",
        "-solver",
        write_solver("trainer_resumed", settings),
        "-snapshot",
        f"caffe_iter_6.solverstate{suffix}",
    )
    caffe(
        "caffe",
        "train",
        "-solver",
        write_solver("caffe_resumed", settings),
        "-snapshot",
        f"trainer_iter_6.solverstate{suffix}",
    )
    for resumed in ("trainer_resumed_iter_9", "caffe_resumed_iter_9"):
        assert_same_snapshot(resumed, "caffe_iter_9", suffix)


@pytest.mark.usefixtures("comparison_project")
def test_resume_restores_data_position_and_random_values():
    net = COMPARISON_NET.replace("mean_value: 100", "crop_size: 7 mirror: true")
    write_file(
        "net.prototxt",
        net.replace(
            make_dense("pool", "fc", 4, MULTIPLIERS),
            make_in_place_layers("pool", "Dropout") + make_dense("pool", "fc", 4),
        ),
    )
    settings = 'momentum: 0.9 base_lr: 0.01 lr_policy: "fixed" max_iter: 10 snapshot: 5'
    settings += " test_iter: 2 test_interval: 2"
    full_log = run_trainer_caffe("train", "-solver", write_solver("full", settings))
    resumed_log = run_trainer_caffe(
        "train",
        "-solver",
        write_solver("resumed", settings),
        "-snapshot",
        "full_iter_5.solverstate",
    )
    assert (
        Path("resumed_iter_10.caffemodel").read_bytes()
        == Path("full_iter_10.caffemodel").read_bytes()
    )
    assert (
        parse_log_values(resumed_log, "Test net output #1: loss")
        == parse_log_values(full_log, "Test net output #1: loss")[3:]
    )
