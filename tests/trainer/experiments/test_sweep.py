"""Training one recipe with several seeds or overrides."""

import json
import statistics

import pytest

import trainer
from tests.support.training import LINEAR_RECIPE, invoke_trainer, write_recipe
from trainer.experiments.sweep import Trial, run_trials


def test_seeds_option_reports_mean_and_standard_deviation():
    options = ["--data=mnist-sample", "--steps=20", "--seeds=3", "--seed=5", "--out=sweep"]
    result = json.loads(invoke_trainer("run", "mlp", *options, "--json").stdout)
    accuracies = [trainer.open_run(f"sweep/seed-{seed}").test_accuracy for seed in (5, 6, 7)]
    assert result["mean"] == statistics.mean(accuracies)
    assert result["std"] == statistics.stdev(accuracies) > 0
    assert "sweep/seed-7" in trainer.write_report("sweep", "report.html").read_text()


def test_trial_equals_separate_run_with_same_overrides(data):
    file = write_recipe(LINEAR_RECIPE)
    trials = [Trial("low", {"schedule.base": 0.01}), Trial("high", {"schedule.base": 0.2})]
    low, high = run_trials(file, trials, "sweep", {"batch_size": 4})
    expected = trainer.run(file, overrides={"schedule.base": 0.2, "batch_size": 4})
    assert low.weights_sha256 != high.weights_sha256 == expected.weights_sha256
    assert high.path.as_posix() == "sweep/high"
    with pytest.raises(trainer.RecipeError, match="seed is given twice"):
        trainer.run_seeds(file, 2, overrides={"seed": 3})
