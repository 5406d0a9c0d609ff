"""The built-in callbacks, in a run: the best model and early stopping."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import trainer
from tests.support.training import LINEAR_RECIPE, read_metric_rows, write_recipe
from trainer.runs import checkpoints


def test_best_model_and_early_stopping_step_are_unchanged_by_resume(data):
    overrides = {
        "validation": 0.2,
        "eval_every": 2,
        "patience": 3,
        "keep_best": True,
        "checkpoint_every": 2,
    }
    run = trainer.run(write_recipe(LINEAR_RECIPE), steps=400, overrides=overrides, out="run")
    rows = read_metric_rows("run")
    scores = {
        row["step"]: (row["val_accuracy"], -row["val_loss"]) for row in rows if "val_loss" in row
    }
    best_step = max(scores, key=scores.get)
    assert (run.status, run.best_step, run.step) == ("finished", best_step, best_step + 3 * 2)
    assert [row["step"] for row in rows if "test_loss" in row] == [run.step]
    assert [row["step"] for row in rows] == list(range(1, run.step + 1))
    assert np.load("run/checkpoints/best.npz")["step"] == best_step
    best_loss = trainer.evaluate("run/best.keras", split="val").loss
    assert best_loss == pytest.approx(-scores[best_step][1], rel=1e-5)
    for deleted_count in (0, 1):
        replace(run, status="running").save()
        for path in checkpoints.list_checkpoints(Path("run"))[::-1][:deleted_count]:
            path.unlink()
        resumed_run = trainer.resume("run")
        assert replace(resumed_run, train_seconds=0) == replace(run, train_seconds=0)
        assert read_metric_rows("run") == rows
