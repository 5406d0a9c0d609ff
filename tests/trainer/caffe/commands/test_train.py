"""`caffe train`: errors, signals and the log."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.prototxt import make_in_place_layers, make_layer
from tests.support.caffe_solvers import (
    COMPARISON_NET,
    NET,
    SOLVER,
    write_initial_weights,
    write_solver,
)
from tests.support.prototxt import assert_close, parse_log_values, run_trainer_caffe, write_file
from tests.support.training import invoke_trainer


def extract_solver_messages(log):
    """Return the solver's log messages, without measured values and snapshot prefixes."""
    lines = re.findall(r"^I\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\] (.*)$", log, re.MULTILINE)
    lines = lines[next(n for n, line in enumerate(lines) if line.startswith("Solving")) :]
    lines = [
        re.sub(r"\(\S+ iter/s, \S+s/", "(", re.sub(r"[=:] [-+.e\d]+", "=", line)) for line in lines
    ]
    return [
        re.sub("(trainer|caffe)(?=_iter)", "", line)
        for line in lines
        if not line.startswith(("Ignoring", "Restarting", "Waiting"))
    ]


@pytest.mark.usefixtures("solver_project")
def test_divergence_stops_and_retains_last_finite_snapshot():
    settings = SOLVER.replace('"fixed"', '"multistep" stepvalue: 6 gamma: 1e32 weight_decay: 1')
    result = invoke_trainer("caffe", "train", "-solver", write_file("solver.prototxt", settings))
    assert result.exit_code == 1
    assert "The last good snapshot is snap/s_iter_5.solverstate" in result.stderr
    assert len(list(Path("snap").iterdir())) == 2


@pytest.mark.usefixtures("solver_project")
@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("caffe train", 2, "-solver needs a file"),
        ("caffe train -solver solver.prototxt -snapshot a -weights b", 2, "not both"),
        ("caffe train -solver solver.prototxt -sigint_effect pause", 2, "stop, snapshot or none"),
        ("caffe train -solver absent", 1, "there is no file absent"),
        ("caffe train -solver net.prototxt", 1, "is not a solver"),
        ("caffe train -solver solver.prototxt -snapshot net.prototxt", 1, "is not a solverstate"),
        ("caffe train -solver solver.prototxt -gpu 1,1", 2, "names a GPU twice"),
        ("caffe test -model net.prototxt -weights net.prototxt", 1, "with no weights"),
        ("caffe device_query -gpu 7", 1, "GPUs here"),
        ("run solver.prototxt --data mnist", 1, "names its own data"),
        ("run solver.prototxt --precision bfloat16", 1, "float32 only"),
    ],
)
def test_invalid_arguments_exit_with_error_message(arguments, code, message):
    result = invoke_trainer(*arguments.split())
    assert result.exit_code == code
    assert message in result.stderr


@pytest.mark.usefixtures("solver_project")
@pytest.mark.parametrize("iter_size", [1, 2])
def test_two_gpus_log_same_losses_as_doubled_batch(iter_size):
    write_file("solver.prototxt", f"{SOLVER} iter_size: {iter_size}")
    net = NET.replace(
        make_in_place_layers("conv", "ReLU", "Dropout"), make_in_place_layers("conv", "ReLU")
    )
    logs = []
    for size, gpus in ((4, ["-gpu", "0,1"]), (8, [])):
        write_file("net.prototxt", net.replace("batch_size: 4", f"batch_size: {size}"))
        logs.append(run_trainer_caffe("train", "-solver", "solver.prototxt", *gpus))
    for line, count in ((r"Iteration .*, loss", 4), (r"Train net output #\d: loss", 3)):
        two_gpus, one_gpu = (parse_log_values(log, line) for log in logs)
        assert len(one_gpu) == count
        assert two_gpus == pytest.approx(one_gpu, rel=1e-4)


@pytest.mark.usefixtures("comparison_project")
def test_log_with_several_test_nets_matches_caffe(caffe):
    write_file(
        "net.prototxt",
        COMPARISON_NET
        + make_layer("Accuracy", "fc label", "top2", '[top_k: 2] include { stage: "two" }'),
    )
    settings = """base_lr: 0.05 lr_policy: "fixed" max_iter: 9 display: 2 average_loss: 3
        test_interval: 3 test_iter: 2 test_iter: 5 test_state {} test_state { stage: "two" }
        test_compute_loss: true snapshot: 4"""
    start = write_initial_weights(caffe)
    caffe_log = caffe(
        "caffe", "train", "-solver", write_solver("caffe", settings), "-weights", start
    )
    trainer_log = run_trainer_caffe(
        "train", "-solver", write_solver("trainer", settings), "-weights", start
    )
    assert extract_solver_messages(trainer_log) == extract_solver_messages(caffe_log)
    for pattern in (
        r"Iteration \d+.*, loss",
        r"Test net output #\d: \w+",
        "Train net output #0: loss",
    ):
        assert_close(parse_log_values(trainer_log, pattern), parse_log_values(caffe_log, pattern))
    assert "reads 8 records of 24, which is not one pass" in trainer_log
    # Caffe's own parsers take the iteration's score from these columns.
    line = next(line for line in trainer_log.splitlines() if "Test net output #0" in line).split()
    assert (line[8], float(line[10])) == (
        "accuracy",
        parse_log_values(caffe_log, "Test net output #0: accuracy")[0],
    )


@pytest.mark.usefixtures("comparison_project")
def test_sighup_snapshots_and_sigint_stops():
    file = write_solver("run", 'base_lr: 0.001 lr_policy: "fixed" max_iter: 10000000 display: 100')
    command = [sys.executable, "-m", "trainer", "caffe", "train", "-solver", file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for expected_text, signal_number in (
                ("Iteration 0,", signal.SIGHUP),
                (".solverstate", None),
                ("lr =", signal.SIGINT),
            ):
                assert any(expected_text in line for line in process.stderr)
                if signal_number:
                    process.send_signal(signal_number)
            assert "Optimization stopped early." in process.stderr.read()
            assert process.wait() == 0
        finally:
            process.kill()
    assert len(list(Path().glob("run_iter_*.solverstate"))) == 2
