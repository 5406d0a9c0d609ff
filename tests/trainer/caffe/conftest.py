import pytest

from tests.support.caffe_solvers import COMPARISON_NET, NET, SOLVER
from tests.support.prototxt import write_file, write_noise_lmdb


@pytest.fixture
def solver_project():
    """Write `net.prototxt`, `solver.prototxt` and their LMDB. Return its pixels and labels."""
    write_file("net.prototxt", NET)
    write_file("solver.prototxt", SOLVER)
    return write_noise_lmdb("db")


@pytest.fixture
def comparison_project():
    """Write a `net.prototxt` without random layers, for comparison with Caffe, and its LMDB."""
    write_noise_lmdb("db")
    write_file("net.prototxt", COMPARISON_NET)
