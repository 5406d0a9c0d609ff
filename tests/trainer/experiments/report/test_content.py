"""What the report says about runs and sweeps."""

import html
import re
from pathlib import Path

import numpy as np
import pytest

import trainer
from datatools.storage.dataset import Dataset
from tests.support.targets import create_target_dataset, create_target_recipe
from trainer.experiments.report.evaluation import evaluate_run
from trainer.experiments.report.sweep_charts import build_sweep_charts
from trainer.experiments.search.definition import build_definition
from trainer.runs.charts import Axis
from trainer.runs.curve_charts import build_run_charts
from trainer.runs.sweep_record import Sweep, TrialResult


def read_report_text(*directories):
    page = trainer.write_report(directories, "report.html").read_text()
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.partition("<main>")[2])).split())


@pytest.mark.parametrize("target_type", ["class", "multilabel", "regression"])
def test_worst_mistake_has_its_file_path_and_a_trial_hides_its_test_split(target_type, monkeypatch):
    dataset = create_target_dataset(target_type)
    recipe = create_target_recipe(
        steps=2, schedule=trainer.Constant(1e-4), validation=0.5, eval_test=False
    )
    run = trainer.run(recipe, data=dataset.path)
    opened_splits, open_records = set(), Dataset.records
    monkeypatch.setattr(
        Dataset,
        "records",
        lambda self, split: opened_splits.add(split) or open_records(self, split),
    )
    view = evaluate_run(run, trust_recipe=False)
    assert (view.split, view.count, opened_splits) == ("val", 20, {"train"})

    # Predict the named files, and compute their errors from the labels that their names imply.
    paths = [Path(f"{target_type}-images", mistake.path) for mistake in view.mistakes]
    targets = dataset.records("train").targets[[int(path.stem) for path in paths]]
    rows = {Path(item.path): item.to_json() for item in trainer.predict(run.path, paths)}
    if target_type == "class":
        assert len(paths) == view.error_count == round(20 * (1 - run.val_accuracy))
        names = [dataset.manifest.classes[label] for label in targets]
        assert [mistake.expected for mistake in view.mistakes] == names
        assert all(rows[path]["class"] != name for path, name in zip(paths, names, strict=True))
    else:
        key = "values" if target_type == "regression" else "probabilities"
        errors = abs(np.array([list(rows[path][key].values()) for path in paths]) - targets)
        errors = (
            errors / dataset.manifest.target.std if key == "values" else errors * (errors > 0.5)
        )
        assert len(paths) > 5 and (np.diff(errors.sum(axis=1)) < 1e-4).all()

    charts = {chart.title: chart for chart in build_run_charts([run])}
    assert (charts["Loss"].x_title, charts["Loss"].top_title) == ("epoch", "step")
    assert [x for x, _ in charts["Loss"].lines[0].points] == [8 / 20, 16 / 20]


def test_unfinished_sweep_plots_each_trial_against_each_setting():
    grid, ranges = {"name": ["<b>", None]}, {"rate": (1e-3, 10, "log")}
    results = [("<b>", 0.001, 0.5), (None, 0.1, 0.25), (None, 10, None)]
    trials = [
        TrialResult(
            name=f"trial-{index}",
            status="finished" if mean else "diverged",
            overrides={"name": name, "rate": rate},
            runs=[],
            mean=mean,
        )
        for index, (name, rate, mean) in enumerate(results)
    ]
    definition = build_definition({}, grid, ranges, trials=9, folds=None, seeds=None)
    sweep = Sweep(
        path=Path("sweep"), definition=definition, monitor="mae", monitor_mode="min", trials=trials
    )
    sweep.save()
    by_name, by_rate = build_sweep_charts(sweep)
    positions = [
        (by_name.x_axis.locate(first.x), by_rate.x_axis.locate(second.x), first.y)
        for first, second in zip(by_name.markers, by_rate.markers, strict=True)
    ]
    assert positions == [(0.25, 0, 0.5), (0.75, 1, None), (0.75, 0.5, 0.25)]
    assert [marker.is_highlighted for marker in by_rate.markers] == [False, False, True]
    text = read_report_text("sweep")
    assert "3 trials so far. trial-1 has the best validation mae." in text
    assert "trial-1 0.2500 null 0.1 trial-0 0.5000 <b> 0.001 trial-2 diverged null 10" in text


@pytest.mark.parametrize("values", [[0], [1, 1], [-3.5, 1e6], [0.3, 0.1 + 0.2], [1e-9, 1e30]])
def test_axis_covers_its_values(values):
    axis = Axis.cover(values, allow_log=True)
    assert all(-1e-6 <= axis.locate(value) <= 1 + 1e-6 for value in values)
    assert 2 <= len(axis.labels) <= 7
