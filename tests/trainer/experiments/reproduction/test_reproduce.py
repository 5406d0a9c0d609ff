"""`reproduce`. Each training starts a subprocess, so the cases share what they can."""

import gc
import json
from dataclasses import replace
from pathlib import Path

import pytest

import trainer
from datatools.formats import datum
from tests.support.data import read_lmdb_items, snapshot_directory, write_lmdb
from tests.support.training import LINEAR_RECIPE, STOCHASTIC_RECIPE, invoke_trainer, write_recipe
from trainer.experiments import process
from trainer.experiments.reproduction import traces
from trainer.experiments.reproduction.verdicts import compare_traces


@pytest.fixture
def disable_subprocess(monkeypatch):
    call = process.call_with_runtime
    monkeypatch.setattr(
        process, "call_with_runtime", lambda *arguments, force_subprocess=False: call(*arguments)
    )


def test_run_reproduces_fully_and_partially_without_being_modified(data, disable_subprocess):
    trainer.run(write_recipe(STOCHASTIC_RECIPE), out="run", overrides={"log_every": 100})
    before = snapshot_directory("run")
    full_verdict, partial_verdict = trainer.reproduce("run"), trainer.reproduce("run", steps=25)
    assert (full_verdict.reproduced, full_verdict.check, full_verdict.steps) == (True, "exact", 40)
    assert full_verdict.weights_sha256 == trainer.open_run("run").weights_sha256
    assert (partial_verdict.reproduced, partial_verdict.steps) == (True, 25)
    assert snapshot_directory("run") == before


def test_changed_pixel_is_reported_with_first_differing_step(data, disable_subprocess):
    trainer.run(write_recipe(LINEAR_RECIPE), out="run", overrides={"log_every": 100})
    gc.collect()  # the run's own handle on the database
    key, value = read_lmdb_items(data.get_lmdb_path("train"))[17]  # the third batch of eight has it
    record = datum.parse_datum(value)
    record.data = bytes([record.data[0] ^ 128]) + record.data[1:]
    write_lmdb(data.get_lmdb_path("train"), [(key, record.SerializeToString())])
    result = invoke_trainer("reproduce", "run")
    assert result.exit_code == 1
    assert "NOT reproduced: exact check" in result.stdout
    assert "cause: the train split of cifar10 has other records" in result.stdout
    assert "difference: at step 3 the loss was" in result.stdout


def test_changed_learning_rate_is_reported_as_cause(data, disable_subprocess):
    assert (
        invoke_trainer("reproduce", write_recipe(LINEAR_RECIPE), "--save=reference.json").exit_code
        == 0
    )
    write_recipe("# only a comment\n" + LINEAR_RECIPE)
    assert trainer.reproduce("net.py", against="reference.json", steps=4).reproduced
    with pytest.raises(trainer.RecipeError, match="has only 6 steps"):
        trainer.reproduce("net.py", against="reference.json", steps=7)
    verdict = trainer.reproduce(
        write_recipe(LINEAR_RECIPE.replace("0.1", "0.1001")), against="reference.json"
    )
    assert (verdict.reproduced, verdict.first_step) == (False, 2)
    assert verdict.causes == ["schedule.base was 0.1 and is now 0.1001"]


def test_unseeded_random_numbers_are_reported_as_cause(data):
    source = "import numpy as np\n" + LINEAR_RECIPE.replace(
        '"zeros"', "lambda shape, dtype: np.random.default_rng().random(shape)"
    )
    verdict = trainer.reproduce(write_recipe(source), steps=2, save="reference.json")
    assert (verdict.reproduced, verdict.first_step) == (False, 1)
    assert "unseeded random numbers for its initial weights" in verdict.causes[0]
    assert not Path("reference.json").exists()


def test_tolerant_check_accepts_thread_count_and_rejects_doubled_learning_rate(monkeypatch):
    options = {"data": "mnist-sample", "steps": 30}
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "1")
    trainer.run("lenet", out="run", **options)
    traces.write_reference(
        Path("reference.json"), traces.read_run_trace(trainer.open_run("run"), None)
    )
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "2")
    arguments = [
        "reproduce",
        "lenet",
        "--data=mnist-sample",
        "--set=steps=30",
        "--against=reference.json",
    ]
    passed = invoke_trainer(*arguments)
    assert passed.exit_code == 0
    assert "reproduced: tolerant check" in passed.stdout
    assert "environment: engine.threads was 1 and is now 2" in passed.stdout
    failed = json.loads(invoke_trainer(*arguments, "--set=schedule.base=0.02", "--json").stdout)
    assert (failed["reproduced"], failed["check"]) == (False, "tolerant")
    assert failed["causes"] == ["schedule.base was 0.01 and is now 0.02"]
    assert 2 <= failed["first_step"] <= 10


def test_accuracy_of_partial_run_is_compared_only_in_exact_check(data, disable_subprocess):
    recipe = write_recipe(LINEAR_RECIPE)
    for steps, compares_accuracy in ((["--steps=3"], False), ([], True)):
        assert invoke_trainer("reproduce", recipe, *steps, "--save=saved.json").exit_code == 0
        saved = json.loads(Path("saved.json").read_text())
        saved["accuracy"] += 0.4
        Path("here.json").write_text(json.dumps(saved))
        assert invoke_trainer("reproduce", recipe, "--against=here.json").exit_code == 1
        saved["hardware"]["processor"] = "another"
        Path("elsewhere.json").write_text(json.dumps(saved))
        result = invoke_trainer("reproduce", recipe, "--against=elsewhere.json")
        assert "tolerant check" in result.stdout
        assert ("accuracy within 10 points" in result.stdout) == compares_accuracy
        assert result.exit_code == compares_accuracy


def test_library_version_is_the_cause_when_nothing_else_differs(data):
    expected = traces.read_run_trace(trainer.run(write_recipe(LINEAR_RECIPE)), None)
    actual = replace(expected, versions=expected.versions.with_changes(numpy="9.0"))
    assert compare_traces(expected, replace(actual, weights_sha256="other")).reproduced
    verdict = compare_traces(expected, replace(actual, losses=expected.losses | {"4": 9.0}))
    assert (verdict.reproduced, verdict.first_step) == (False, 4)
    assert verdict.causes[0].startswith("versions.numpy was")
    assert not compare_traces(
        expected, replace(actual, accuracy=expected.accuracy + 0.2)
    ).reproduced


def test_damaged_reference_exits_with_error_message():
    Path("reference.json").write_text('{"reference_format": 1}')
    assert "is damaged" in invoke_trainer("reproduce", "lenet", "--against=reference.json").stderr
