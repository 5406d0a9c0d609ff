"""The prototxt parser."""

from pathlib import Path

import pytest

from tests.support.caffe_solvers import NET, SOLVER
from tests.support.prototxt import write_file
from tests.support.training import invoke_trainer


@pytest.mark.usefixtures("solver_project")
def test_typos_get_suggestions_and_comments_may_use_any_encoding():
    Path("net.prototxt").write_bytes(b"# r\xe9seau\r" + NET.replace('"ReLU"', '"Relu"').encode())
    errors = invoke_trainer("run", write_file("solver.prototxt", SOLVER + "weight_decy: 1")).stderr
    assert "Relu (did you mean ReLU?)" in errors
    assert "weight_decy (did you mean weight_decay?)" in errors
