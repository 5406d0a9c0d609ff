"""Solver types and learning-rate policies, against real Caffe."""

import re
from pathlib import Path

import pytest

from tests.support.caffe_solvers import assert_same_snapshot, write_initial_weights, write_solver
from tests.support.prototxt import assert_close, parse_log_values, run_trainer_caffe
from trainer.caffe.proto import weights


@pytest.mark.usefixtures("comparison_project")
@pytest.mark.parametrize(
    "settings",
    [
        'momentum: 0.9 lr_policy: "fixed" iter_size: 2 clip_gradients: 0.5',
        'lr_policy: "multistep" gamma: 0.5 stepvalue: 1 stepvalue: 1 stepvalue: 4 '
        'regularization_type: "L1"',
        'type: "Nesterov" momentum: 0.8 lr_policy: "step" gamma: 0.5 stepsize: 2',
        'solver_type: ADAGRAD lr_policy: "exp" gamma: 0.8 delta: 0.01',
        'type: "RMSProp" rms_decay: 0.9 lr_policy: "inv" gamma: 0.5 power: 0.75 delta: 0.01',
        'type: "AdaDelta" momentum: 0.95 delta: 0.001 lr_policy: "poly" power: 2',
        'type: "Adam" momentum: 0.9 momentum2: 0.99 delta: 0.001 lr_policy: "sigmoid" gamma: '
        "-1 stepsize: 2",
    ],
    ids=lambda settings: "-".join(re.findall(r'(?:type|policy): "?(\w+)', settings)),
)
def test_five_steps_from_same_weights_match_caffe(caffe, settings):
    start, settings = (
        write_initial_weights(caffe),
        f"{settings} base_lr: 0.05 max_iter: 5 display: 1",
    )
    caffe_log = caffe(
        "caffe", "train", "-solver", write_solver("caffe", settings), "-weights", start
    )
    trainer_log = run_trainer_caffe(
        "train", f"--solver={write_solver('trainer', settings)}", f"--weights={start}"
    )
    assert_same_snapshot("trainer_iter_5", "caffe_iter_5")
    for pattern in (r"Iteration \d+.*, loss", r"Iteration \d+, lr"):
        assert_close(parse_log_values(trainer_log, pattern), parse_log_values(caffe_log, pattern))
    actual, expected = (
        weights.read_state(Path(f"{s}_iter_5.solverstate")) for s in ("trainer", "caffe")
    )
    assert (actual.iteration, actual.current_step) == (expected.iteration, expected.current_step)
    assert [h.shape for h in actual.history] == [h.shape for h in expected.history]
