"""The default logging and evaluation intervals follow the run's length."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import trainer
from tests.support.training import LINEAR_RECIPE, read_metric_rows, write_recipe
from trainer.config.recipe import BaseRecipe
from trainer.experiments.curves import get_log_interval
from trainer.runs import checkpoints

RECIPE = LINEAR_RECIPE.replace("log_every=1, eval_every=100,", "")
SHORT_RUN = {"data": "mnist-sample", "steps": 20}


@pytest.mark.parametrize(("steps", "expected"), [(7, 1), (199, 1), (500, 5), (10_000, 100)])
def test_default_log_interval_gives_at_least_100_rows(steps, expected):
    assert get_log_interval(BaseRecipe(steps=steps), steps) == expected
    assert get_log_interval(BaseRecipe(steps=steps, log_every=3), steps) == 3


def test_interim_evaluations_change_no_result_and_an_earlier_run_resumes_without_them():
    file, overrides = write_recipe(RECIPE), {"batch_size": 128, "validation": 0.2}
    run = trainer.run(file, **SHORT_RUN, overrides=overrides)
    rows = read_metric_rows(run.path)
    assert [row["step"] for row in rows] == list(range(1, 21))
    assert [row["step"] for row in rows if "subset_size" in row] == list(range(2, 20, 2))
    assert all((row["accuracy"] * 128).is_integer() for row in rows)
    assert rows[0]["accuracy"] < 0.3 < rows[-1]["accuracy"]

    # The record that this run would have had before these defaults, with no checkpoint yet.
    record = replace(run, status="interrupted").to_json()
    record["recipe"]["log_every"] = 100
    for name in ("interim_evals", "folds", "fold", "eval_test", "save_model"):
        del record["recipe"][name]
    Path(run.path, "run.json").write_text(json.dumps(record))
    for path in checkpoints.list_checkpoints(run.path):
        path.unlink()
    earlier_run = trainer.resume(run.path)
    assert (earlier_run.weights_sha256, earlier_run.metrics) == (run.weights_sha256, run.metrics)
    assert earlier_run.best_step == run.best_step
    full_rows = [row for row in rows if "val_loss" in row and "subset_size" not in row]
    assert read_metric_rows(run.path) == full_rows
