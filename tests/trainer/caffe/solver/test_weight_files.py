"""Initial weights from caffemodels."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.prototxt import make_data_layer, make_dense, make_loss_and_accuracy
from tests.support.caffe_solvers import BODY, SOLVER
from tests.support.prototxt import run_trainer_caffe, write_file
from tests.support.training import invoke_trainer
from trainer.caffe.proto import weights


@pytest.mark.usefixtures("solver_project")
def test_fine_tuning_matches_layers_by_name():
    run_trainer_caffe("train", "-solver", "solver.prototxt")
    trained = Path("snap/s_iter_12.caffemodel").rename("trained.caffemodel")
    write_file("solver.prototxt", SOLVER.replace("0.01", "0"))
    write_file(
        "net.prototxt",
        make_data_layer("db", 4)
        + BODY
        + make_dense("pool", "fc", 7)
        + make_loss_and_accuracy("fc"),
    )
    result = invoke_trainer("caffe", "train", "-solver", "solver.prototxt", "-weights", trained)
    assert (
        'layer "fc": blob 0 has shape (7, 36), but (4, 36) in trained.caffemodel' in result.stderr
    )
    write_file(
        "net.prototxt",
        make_data_layer("db", 4)
        + BODY
        + make_dense("pool", "new", 7)
        + make_loss_and_accuracy("new"),
    )
    assert "from their fillers: new" in run_trainer_caffe(
        "train", "-solver", "solver.prototxt", "-weights", trained
    )
    before, after = map(weights.read_model, (trained, Path("snap/s_iter_12.caffemodel")))
    np.testing.assert_array_equal(before["conv"][0], after["conv"][0])


@pytest.mark.usefixtures("solver_project")
def test_log_dir_copies_the_log_and_run_loads_snapshot_weights():
    log = run_trainer_caffe("train", "-solver", "solver.prototxt", "-log_dir=logs")
    assert Path("logs/caffe.INFO").read_text() == log
    options = ["--set=weights=snap/s_iter_12.caffemodel", "--set=schedule.base=0", "--out=run"]
    assert invoke_trainer("run", "solver.prototxt", *options).exit_code == 0
    before, after = (
        weights.read_model(Path(p)) for p in ("snap/s_iter_12.caffemodel", "run/model.caffemodel")
    )
    np.testing.assert_array_equal(before["fc"][0], after["fc"][0])
