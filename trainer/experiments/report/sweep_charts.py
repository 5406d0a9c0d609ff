"""Plots a sweep's validation metric against each searched setting."""

import json
import math
from collections.abc import Callable
from typing import Any

from trainer.runs.charts import Axis, Chart, Marker, build_metric_axis
from trainer.runs.sweep_record import Sweep
from trainer.utils.formatting import format_overrides, format_value

_MAX_CATEGORY_LABELS = 8
_AXIS_CHARACTERS = 50  # that fit along the x axis


def build_sweep_charts(sweep: Sweep) -> list[Chart]:
    """Return one chart for each setting, with a marker for each trial that has ended."""
    if not (ranked_trials := sweep.rank_trials()):
        return []
    bounds = [
        (trial.mean or 0) + sign * (trial.std or 0) for trial in ranked_trials for sign in (-1, 1)
    ]
    # The winner is drawn last, so that it is on top.
    trials = [trial for trial in sweep.trials if trial.status != "running"]
    trials.sort(key=lambda trial: trial is ranked_trials[0])
    charts = []
    for key in sweep.definition.keys:
        x_axis, locate_value = _build_setting_axis(sweep, key)
        markers = [
            Marker(
                f"{trial.name}: {format_overrides(trial.overrides)}",
                locate_value(trial.overrides[key]),
                trial.mean,
                trial.std,
                is_highlighted=trial is ranked_trials[0],
            )
            for trial in trials
        ]
        y_axis = build_metric_axis(str(sweep.monitor), bounds)
        title = f"Validation {sweep.monitor} by {key}"
        charts.append(
            Chart(title=title, x_title=key, x_axis=x_axis, y_axis=y_axis, markers=markers)
        )
    return charts


def _build_setting_axis(sweep: Sweep, key: str) -> tuple[Axis, Callable[[Any], float]]:
    """Return the x axis, and the function that maps a value of the setting onto it."""
    if bounds := sweep.definition.ranges.get(key):
        return Axis.cover([bounds.low, bounds.high], allow_log=bounds.log), float
    values = sweep.definition.grid[key]
    if all(type(value) in (int, float) for value in values):
        values = sorted(values)
    stride = math.ceil(len(values) / _MAX_CATEGORY_LABELS)
    max_length = _AXIS_CHARACTERS * stride // len(values)
    labels = {
        float(index): _truncate_label(format_value(values[index]), max_length)
        for index in range(0, len(values), stride)
    }
    indices = {json.dumps(value): index for index, value in enumerate(values)}
    return Axis(-0.5, len(values) - 0.5, labels), lambda value: indices[json.dumps(value)]


def _truncate_label(text: str, max_length: int) -> str:
    """Shorten `text`, first by dropping the directory or the owner of a backbone's name."""
    if len(text) > max_length:
        text = text.rstrip("/").rpartition("/")[2]
    return text if len(text) <= max_length else text[: max_length - 1] + "\N{HORIZONTAL ELLIPSIS}"
