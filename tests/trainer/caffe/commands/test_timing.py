"""`caffe time`."""

import re

import pytest

import trainer
from tests.support.prototxt import run_trainer_caffe


@pytest.mark.usefixtures("solver_project")
def test_time_reports_every_layer_of_the_summary():
    summary = trainer.summary("solver.prototxt")
    assert summary["parameters"] == 4 * 28 + 4 * 37
    assert summary["layers"][1] == {
        "name": "conv",
        "type": "Convolution",
        "shape": [4, 6, 6],
        "parameters": 112,
    }
    log = run_trainer_caffe("time", "-model", "net.prototxt", "-iterations", 2)
    timed = re.findall(r"\] +(\w+)\tbackward: [\d.e-]+ ms\.", log)
    assert timed == [row["name"] for row in summary["layers"]]
    assert float(re.search(r"Average Forward-Backward: (\S+) ms", log)[1]) > 0
