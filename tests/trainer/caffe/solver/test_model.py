"""Solvers as ordinary runs."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest

import trainer
from tests.support.caffe_solvers import NET, SOLVER
from tests.support.prototxt import run_trainer_caffe, write_file
from tests.support.training import invoke_trainer, read_metric_rows
from trainer.caffe.proto import weights
from trainer.runs import checkpoints


def test_solver_run_is_exported_and_resumes_from_another_directory(solver_project, monkeypatch):
    run = trainer.run("solver.prototxt", overrides={"schedule.base": 0.02})
    assert (run.path, run.step, run.recipe["schedule"]["base"]) == (
        Path("runs/solver-001"),
        12,
        0.02,
    )
    assert [row["step"] for row in read_metric_rows(run.path)] == [4, 5, 8, 10, 12]
    images, labels = solver_project
    model = keras.saving.load_model(run.path / "model.keras")
    assert not any(type(x).__module__.startswith("trainer") for x in model.layers)
    probabilities = model(images.transpose(0, 2, 3, 1) * 0.01).numpy()
    assert np.mean(probabilities.argmax(1) == labels) == pytest.approx(run.test_accuracy)
    loss = -np.log(probabilities[range(24), labels]).mean()
    assert read_metric_rows(run.path)[-1]["test_loss"] == pytest.approx(loss, rel=1e-4)
    assert invoke_trainer("export", run.path, "--format=caffe", "--out=out").stdout.count("\n") == 2

    assert trainer.run("solver.prototxt", overrides={"schedule.base": 0.02}, out=run.path) == run
    write_file("net.prototxt", NET.replace("ReLU", "TanH"))
    with pytest.raises(trainer.RunError, match="has changed"):
        trainer.run("solver.prototxt", overrides={"schedule.base": 0.02}, out=run.path)
    write_file(run.path / "run.json", json.dumps(run.to_json() | {"status": "running"}))
    checkpoints.list_checkpoints(run.path)[-1].unlink()
    monkeypatch.chdir("runs")
    assert trainer.resume("solver-001").weights_sha256 == run.weights_sha256


@pytest.mark.usefixtures("solver_project")
def test_run_and_caffe_train_give_identical_weights(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    write_file("net.prototxt", NET.replace('"db"', '"~/db"'))
    log = run_trainer_caffe(
        "train", "-solver", write_file("solver.prototxt", SOLVER + "solver_mode: GPU")
    )
    assert "using the CPU" in log
    caffemodel = trainer.run("solver.prototxt").path / "model.caffemodel"
    actual, expected = map(weights.read_model, (caffemodel, Path("snap/s_iter_12.caffemodel")))
    np.testing.assert_array_equal(actual["conv"][0], expected["conv"][0])
