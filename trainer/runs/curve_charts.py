"""Builds the charts of runs' learning curves, from their metrics logs."""

import math
import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trainer.runs.charts import Axis, Chart, Line, build_metric_axis, choose_ticks
from trainer.runs.metrics import MetricsRow, read_metrics

if TYPE_CHECKING:
    from trainer.runs.record import Run

_MAX_POINTS = 400  # longer curves are subsampled
_SMOOTHING_WINDOWS = 25  # in a training curve, whose values are those of single batches
_SPLITS = {"training": "", "validation": "val_", "test": "test_"}  # with their column prefixes


def build_run_charts(runs: Sequence[Run]) -> list[Chart]:
    """Return a chart for each logged metric, the monitored one first, and one of the rate.

    Several runs each have a colour. The curves of a single run are coloured by split.
    """
    logs = [read_metrics(run.path) for run in runs]
    evaluated_names = (
        column.partition("_")[2]
        for run, rows in zip(runs, logs, strict=True)
        for row in rows
        for column in row
        if column.startswith(("val_", "test_")) and not run.is_solver
    )
    monitors = (run.monitor or "accuracy" for run in runs)
    names = dict.fromkeys([*monitors, "loss", *evaluated_names, "rate"])
    charts = (_build_chart(name, runs, logs) for name in names)
    return [chart for chart in charts if chart]


def _build_chart(name: str, runs: Sequence[Run], logs: list[list[MetricsRow]]) -> Chart | None:
    epoch_lengths = [run.steps_per_epoch for run in runs]
    lines, legend = [], dict[str, Line]()
    for run_index, (run, rows) in enumerate(zip(runs, logs, strict=True)):
        steps_per_unit = (all(epoch_lengths) and run.steps_per_epoch) or 1
        for split_index, (split, prefix) in enumerate(_SPLITS.items()):
            column = prefix + name
            points = [
                (row["step"] / steps_per_unit, row[column])
                for row in rows
                if row.get(column) is not None
            ]
            if not points:
                continue
            points = [*points[: -1 : math.ceil(len(points) / _MAX_POINTS)], points[-1]]
            if split == "training" and name != "rate":
                points = _smooth_points(points)
            color_index = run_index if len(runs) > 1 else split_index
            style = "rate" if name == "rate" else split
            lines.append(line := Line(f"{run.path}: {column}", points, color_index, style))
            legend.setdefault(split, line)
    if not lines:
        return None
    all_points = [point for line in lines for point in line.points]
    return Chart(
        title={"rate": "Learning rate", "loss": "Loss", "accuracy": "Accuracy"}.get(name, name),
        y_axis=build_metric_axis(name, [y for _, y in all_points]),
        lines=lines,
        legend={} if name == "rate" else legend,
        **_build_x_axes(max(x for x, _ in all_points), epoch_lengths),
    )


def _build_x_axes(end: float, epoch_lengths: list[float | None]) -> dict[str, Any]:
    """Return `Chart` fields: an epoch axis, a step axis, or both if all epochs are equal."""

    def build_axis(units_per_x: float, *, integers_only: bool) -> Axis:
        ticks = choose_ticks(0, limit * units_per_x, integers_only=integers_only)
        labels = {tick / units_per_x: f"{tick:,.8g}" for tick in ticks}
        return Axis(0, limit, {x: label for x, label in labels.items() if x <= limit * 1.001})

    limit = end or 1
    if not all(epoch_lengths):
        return {"x_title": "step", "x_axis": build_axis(1, integers_only=True)}
    fields = {"x_title": "epoch", "x_axis": build_axis(1, integers_only=False)}
    if len(set(epoch_lengths)) > 1:
        return fields
    top_axis = build_axis(epoch_lengths[0] or 1, integers_only=True)
    return fields | {"top_title": "step", "top_axis": top_axis}


def _smooth_points(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return a centred moving average. It narrows at the start, where a curve is steepest."""
    radius = len(points) // _SMOOTHING_WINDOWS
    values = [y for _, y in points]
    return [
        (x, statistics.fmean(values[max(0, index - radius) : index + min(index, radius) + 1]))
        for index, (x, _) in enumerate(points)
    ]
