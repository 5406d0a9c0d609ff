"""`trainer sweep` and `trainer.run_sweep`."""

import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import trainer
from datatools.storage.dataset import Dataset
from tests.support.training import LINEAR_RECIPE, invoke_trainer, write_recipe
from trainer.cli import main
from trainer.engines.tensorflow import engine
from trainer.experiments.search.definition import build_definition
from trainer.experiments.search.suggestions import suggest_overrides
from trainer.runs.sweep_record import Sweep, TrialResult, find_sweep

KILLING_CALLBACK = """
import dataclasses, os, signal, trainer
class Killer(trainer.Callback):
    def on_train_begin(self, run):
        self.is_target = run.path.name == os.environ.get("KILLED_TRIAL")
    def on_checkpoint(self, step, path):
        if self.is_target:
            os.kill(os.getpid(), signal.SIGKILL)
recipe = dataclasses.replace(recipe, callbacks=[Killer()], checkpoint_every=2)
"""


def simulate_search(compute_loss, trials, grid=None, ranges=None, integer_keys=(), seed=0):
    """Return the suggested overrides, where `compute_loss` stands in for training."""
    definition = build_definition(
        {}, grid or {}, ranges or {}, trials=trials, folds=None, seeds=None
    )
    sweep = Sweep(path=Path(), definition=definition, monitor="loss", monitor_mode="min")
    while (overrides := suggest_overrides(sweep, integer_keys, seed)) is not None:
        name, mean = str(len(sweep.trials)), compute_loss(overrides)
        sweep.trials.append(TrialResult(name=name, overrides=overrides, runs=[], mean=mean))
    return [trial.overrides for trial in sweep.trials]


def test_grid_selects_by_validation_and_scores_test_once(data, monkeypatch):
    opened_splits, open_records = [], Dataset.records
    engine_class, engines = engine.Engine, []

    def record_split(dataset, split):
        opened_splits.append((split, Path("sweep/best").exists()))
        return open_records(dataset, split)

    file = write_recipe(LINEAR_RECIPE)
    arguments = ["sweep", file, "--out=sweep", "--set=optimizer.weight_decay=1"]
    arguments += ["--grid=schedule.base=1e30,0.001,0.05", "--seeds=2", "--set=monitor=loss"]
    with monkeypatch.context() as patch:
        patch.setattr(Dataset, "records", record_split)
        patch.setattr(engine, "Engine", lambda *args: engines.append(1) or engine_class(*args))
        result = json.loads(invoke_trainer(*arguments, "--json").stdout)
    assert opened_splits == [("train", False), ("test", True)]
    assert len(engines) == 3  # for the diverged run, the four other runs, and the winner
    diverged, *trials = result["trials"]
    assert (diverged["status"], diverged["mean"]) == ("diverged", None)
    for trial in trials:
        runs = list(map(trainer.open_run, trial["runs"]))
        losses = [run.metrics["val"]["loss"] for run in runs]
        assert (trial["mean"], trial["std"]) == (statistics.mean(losses), statistics.stdev(losses))
        assert [(run.seed, list(run.metrics)) for run in runs] == [(0, ["val"]), (1, ["val"])]
    best = min(trials, key=lambda trial: trial["mean"])
    assert result["best"] == best | {"runs": ["sweep/best"]}

    winner = trainer.open_run("sweep")
    expected = trainer.run(file, overrides=winner.overrides)
    assert winner.overrides["schedule.base"] == best["overrides"]["schedule.base"]
    assert (winner.weights_sha256, winner.metrics) == (expected.weights_sha256, expected.metrics)
    assert result["test_metrics"] == expected.metrics["test"]
    assert trainer.evaluate("sweep").loss == pytest.approx(expected.metrics["test"]["loss"], 1e-4)

    page = trainer.write_report("sweep", "report.html").read_text()
    assert page.count('class="marker') == 3 and "sweep/best" in page

    record = Path("sweep/sweep.json").read_bytes()
    assert f"best: {best['name']}" in invoke_trainer(*arguments).stdout
    for changed_arguments, message in [
        ([*arguments, "--steps=3"], "different sweep: overrides.steps was absent and is now 3"),
        ([*arguments, "--data=mnist-sample"], "has other records"),
        (["run", file, "--out=sweep"], "sweep.json exists"),
    ]:
        assert message in CliRunner().invoke(main, list(map(str, changed_arguments))).stderr
    assert Path("sweep/sweep.json").read_bytes() == record


def test_folds_partition_the_training_split_and_the_winner_trains_on_all_of_it(data):
    file = write_recipe(LINEAR_RECIPE)
    sweep = trainer.run_sweep(file, out="sweep", grid={"schedule.base": [0.02]}, folds=2)
    runs = list(map(trainer.open_run, sweep.trials[0].runs))
    scores = [trainer.evaluate(run.path, split="val") for run in runs]
    assert sum(score.count for score in scores) == data.manifest.splits["train"].count
    expected_losses = [run.metrics["val"]["loss"] for run in runs]
    assert [score.loss for score in scores] == pytest.approx(expected_losses, 1e-4)
    expected = trainer.run(file, overrides=runs[1].overrides)  # with an engine of its own
    assert runs[1].weights_sha256 == expected.weights_sha256
    winner = trainer.open_run(sweep.best.runs[0])
    assert (winner.recipe.validation, list(winner.metrics)) == (0, ["test"])
    assert sum(value is not None for value in winner.history["test_loss"]) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
def test_killed_search_resumes_to_the_same_result(data):
    file = write_recipe(LINEAR_RECIPE + KILLING_CALLBACK)
    options = {"ranges": {"schedule.base": (1e-3, 1, "log")}, "trials": 5}
    command = [sys.executable, "-m", "trainer", "sweep", file, "--out=killed", "--trials=5"]
    command.append("--range=schedule.base=1e-3:1:log")
    process = subprocess.run(command, env=os.environ | {"KILLED_TRIAL": "trial-004"}, check=False)
    assert process.returncode == -signal.SIGKILL
    with pytest.raises(trainer.RunError, match="has no winner yet"):
        trainer.open_run("killed")
    resumed = trainer.run_sweep(file, out="killed", **options)
    weights_sha256 = trainer.open_run("killed").weights_sha256
    assert find_sweep(Path("killed")) == resumed
    shutil.rmtree("killed")
    assert trainer.run_sweep(file, out="killed", **options) == resumed
    assert trainer.open_run("killed").weights_sha256 == weights_sha256


def test_suggestions_approach_the_optimum_and_avoid_divergence():
    def compute_loss(overrides):
        return None if overrides["x"] > 0.6 else abs(overrides["x"] - 0.3)

    values = [item["x"] for item in simulate_search(compute_loss, 30, ranges={"x": (0, 1)})]
    assert len(set(values)) == 30
    # Uniform sampling would have a median distance of 0.25.
    assert statistics.median(abs(value - 0.3) for value in values[10:]) < 0.12
    assert simulate_search(compute_loss, 1, ranges={"x": (0, 1)}, seed=1) != [{"x": values[0]}]


def test_search_never_repeats_settings_and_ends_with_the_space():
    grid = {"sizes": [[1, 2], None]}
    suggested = simulate_search(lambda _: 0, 9, grid, {"n": (1, 2)}, integer_keys={"n"})
    expected = [{"sizes": sizes, "n": n} for sizes in grid["sizes"] for n in (1, 2)]
    assert sorted(suggested, key=str) == sorted(expected, key=str)
    assert len(simulate_search(lambda _: 0, 2, {"n": [1, 2, 3]})) == 2


def test_ties_go_to_the_lower_loss_and_then_to_the_earlier_trial():
    trial = TrialResult(name="", overrides={}, runs=[])
    results = {"a": (0.9, 0.5), "b": (0.9, 0.4), "c": (None, None), "d": (0.9, 0.4), "e": (1, 9)}
    trials = [replace(trial, name=k, mean=mean, loss=loss) for k, (mean, loss) in results.items()]
    sweep = Sweep(path=Path(), definition=None, monitor_mode="max", trials=trials)
    assert [item.name for item in sweep.rank_trials()] == ["e", "b", "d", "a"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to search"),
        ("--grid=batch_size", "is not KEY=V1,V2"),
        ("--grid=batch_size=4,4", "repeats a value"),
        ("--grid=batch_size=4,0", "batch_size must be an integer of at least 1, not 0"),
        ("--grid=batch_size=4,x", "batch_size must be a number, not 'x'"),
        ("--grid=lr=1,2", "did you mean schedule.base"),
        ("--grid=validation=0.1,0.2", "validation cannot be searched"),
        ("--grid=class_weights=none,balanced", "--set monitor="),
        ("--grid=steps=1,2 --steps=3", "steps is given twice"),
        ("--grid=steps=1,2 --grid=steps=3", "steps is given twice"),
        ("--range=schedule.base=0:1", "add --trials"),
        ("--range=schedule.base=0:1:log --trials=2", "must start above 0, not at 0"),
        ("--range=schedule.base=2:1 --trials=2", "lower bound first"),
        ("--range=schedule.base=a:1 --trials=2", "two finite numbers"),
        ("--range=schedule.base=1 --trials=2", "is not KEY=LOW:HIGH"),
        (" ".join(f"--grid=k{index}=0,1" for index in range(14)), "16,384 combinations"),
    ],
)
def test_invalid_search_is_rejected_and_leaves_no_directory(arguments, message):
    file = str(write_recipe(LINEAR_RECIPE))
    result = CliRunner().invoke(main, ["sweep", file, "--out=sweep", *arguments.split()])
    assert result.exit_code != 0 and message in result.stderr
    assert not Path("sweep").exists()
