"""Validation and filtering of net definitions."""

import pytest

from benchmarks.prototxt import make_layer
from tests.support.caffe_solvers import SOLVER
from tests.support.prototxt import write_file
from tests.support.training import invoke_trainer
from trainer.caffe.net import definitions
from trainer.caffe.proto.net_pb2 import TEST, TRAIN, NetState
from trainer.caffe.proto.text_parser import UnsupportedFeatures


@pytest.mark.usefixtures("solver_project")
def test_unsupported_features_are_reported_together():
    write_file("net.prototxt", (
        make_layer("Data", "", "data label", '[source: "db" batch_size: 2]')
        + make_layer("Python", "data", "py", '[module: "m" layer: "L"]')
        + make_layer("Pooling", "py", "pool", "[pool: STOCHASTIC kernel_size: 2 torch: true]")
        + make_layer("LSTM", "pool", "lstm", "include { phase: TEST }")
    ))  # fmt: skip
    errors = invoke_trainer("run", write_file("solver.prototxt", SOLVER + "\niter_sise: 2")).stderr
    for expected in (
        "solver.prototxt line 3: the field iter_sise",
        "net.prototxt line 3: the field torch",
        "LEVELDB",
        'layer "py": the layer type Python',
        "STOCHASTIC",
        "type LSTM",
    ):
        assert expected in errors
    assert "module" not in errors


@pytest.mark.usefixtures("solver_project")
def test_layers_are_filtered_by_phase_level_and_stage():
    rules = {
        "always": "",
        "test": "include { phase: TEST }",
        "either": "include { min_level: 2 max_level: 3 } include { phase: TEST }",
        "both": 'include { stage: "a" stage: "b" }',
        "unless": 'exclude { phase: TRAIN not_stage: "a" }',
    }
    file = write_file(
        "rules", "".join(make_layer("ReLU", "x", "x", rule, name) for name, rule in rules.items())
    )

    def list_active_layers(phase, **state):
        net = definitions.filter_by_state(
            definitions.read_net(file, UnsupportedFeatures()), phase, NetState(**state)
        )
        return " ".join(x.name for x in net.layer)

    assert list_active_layers(TRAIN) == "always"
    assert list_active_layers(TEST) == "always test either unless"
    assert list_active_layers(TRAIN, level=3, stage=["a"]) == "always either unless"
    assert list_active_layers(TRAIN, level=4, stage=["b", "a"]) == "always both unless"
