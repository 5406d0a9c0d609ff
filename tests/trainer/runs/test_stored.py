"""Data sets, runs and references from earlier releases, archived exactly as they were written."""

import hashlib
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import datatools
import trainer
from tests.support.training import read_final_weights, read_losses, read_metric_rows
from trainer.runs import checkpoints
from trainer.utils import hardware

only_0_3_0 = pytest.mark.parametrize("release_name", ["release-0.3.0"], indirect=True)


@pytest.fixture(autouse=True, params=["format-1", "format-2", "release-0.3.0"])
def release_name(request, tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "stored" / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return request.param


def test_stored_dataset_verifies():
    assert datatools.verify("data/tiles").problems == ()


def assert_resumes_to_finished(run_name, *, has_same_rounding=True):
    expected, actual = (
        trainer.open_run(f"{run_name}-finished"),
        trainer.resume(f"{run_name}-stopped"),
    )
    assert actual.engine == expected.engine
    np.testing.assert_allclose(
        read_losses(actual.path), read_losses(expected.path), rtol=1e-3, atol=1e-6
    )
    np.testing.assert_allclose(
        read_final_weights(actual.path), read_final_weights(expected.path), atol=1e-4
    )
    libraries = ("tensorflow", "keras")
    has_same_rounding &= hardware.describe_hardware().items() <= expected.hardware.items()
    if has_same_rounding and all(
        __import__(name).__version__ == expected.versions[name] for name in libraries
    ):
        assert actual.weights_sha256 == expected.weights_sha256


@pytest.mark.parametrize("run_name", ["recipe", "solver"])
def test_stopped_run_resumes_to_stored_final_weights(run_name, release_name):
    # That run has a convolution that its release computed with the rewrite `winograd_3x3`.
    used_winograd = (release_name, run_name) == ("format-2", "recipe")
    assert_resumes_to_finished(run_name, has_same_rounding=not used_winograd)


@only_0_3_0
@pytest.mark.parametrize("run_name", ["mixup", "policy"])
def test_run_that_current_checks_would_reject_resumes(run_name):
    assert_resumes_to_finished(run_name)


@only_0_3_0
def test_best_model_survives_resume_without_metrics_log():
    expected = trainer.evaluate("best-finished/best.keras")
    Path("best-stopped/metrics.jsonl").write_text("\n")
    assert_resumes_to_finished("best")
    run = trainer.open_run("best-stopped")
    assert (run.best_step, run.test_accuracy) == (10, expected.accuracy)
    assert run.last_accuracy == trainer.open_run("best-finished").test_accuracy == 0
    assert trainer.evaluate("best-stopped").loss == pytest.approx(expected.loss, rel=1e-5)
    assert trainer.evaluate("best-finished").loss == expected.loss


@only_0_3_0
def test_predictions_are_unchanged():
    for model, expected in json.loads(Path("predictions.json").read_text()).items():
        actual = [p.probabilities for p in trainer.predict(model, expected["images"])]
        np.testing.assert_allclose(actual, expected["probabilities"], atol=1e-5, err_msg=model)


@only_0_3_0
def test_stopped_run_without_architecture_requires_trust_recipe():
    with pytest.raises(trainer.RunError, match="pass --trust-recipe"):
        trainer.evaluate("recipe-stopped")
    [logged] = [row for row in read_metric_rows("recipe-stopped") if row["step"] == 10]
    scores = trainer.evaluate("recipe-stopped", split="val", trust_recipe=True)
    assert scores.loss == pytest.approx(logged["val_loss"], rel=1e-4)
    started = trainer.run("net.py", weights="recipe-stopped", steps=1, out="started")
    stored_weights = checkpoints.load_latest(Path("recipe-stopped")).model_weights
    assert (
        started.initial_sha256 == hashlib.sha256(b"".join(map(bytes, stored_weights))).hexdigest()
    )


@only_0_3_0
def test_run_on_bare_lmdbs_uses_their_fit():
    run = trainer.open_run("wide-finished")
    database = datatools.open_dataset("data/wide").get_lmdb_path("train").absolute()
    record = json.loads(Path(run.path, "run.json").read_text())
    record["data"] |= {"fit": None, "resize": None, "location": f"train={database}"}
    Path(run.path, "run.json").write_text(json.dumps(record))
    expected = json.loads(Path("predictions.json").read_text())["wide-finished"]["probabilities"]
    actual = [prediction.probabilities for prediction in trainer.predict(run.path, "wide")]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_finished_run_evaluates_and_rejects_changed_recipe(release_name):
    recorded_smoothing = {"format-1": 0.0, "format-2": 0.2, "release-0.3.0": 0.0}[release_name]
    run = trainer.open_run("recipe-finished")
    assert trainer.evaluate(run.path, data="tiles").accuracy == run.test_accuracy
    assert trainer.run("net.py", out=run.path) == run
    with pytest.raises(
        trainer.RunError, match=f"label_smoothing was {recorded_smoothing} and is now 0.1"
    ):
        trainer.run("net.py", out=run.path, overrides={"label_smoothing": 0.1})


def test_stored_reference_reproduces():
    assert trainer.reproduce("net.py", against="reference.json").reproduced
