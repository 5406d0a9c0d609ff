"""How a run and its metric history appear in a notebook."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainer.runs.metrics import read_metrics
from trainer.utils.formatting import format_metrics

if TYPE_CHECKING:
    from trainer.runs.record import Run

_MAX_SHOWN_ROWS = 20


class MetricHistory(dict[str, list[float | None]]):
    """The metrics log as columns of equal length, which `pandas.DataFrame` takes as they are.

    A column has None at each step for which it has no value.
    """

    @classmethod
    def read(cls, run_directory: Path) -> MetricHistory:
        """Read the log of a run, which may still be training."""
        rows = read_metrics(run_directory)
        names = dict.fromkeys(["step", *(name for row in rows for name in row)])
        return cls({name: [row.get(name) for row in rows] for name in names})

    def _repr_html_(self) -> str:
        rows = list(zip(*self.values(), strict=True))
        omitted_count = max(0, len(rows) - _MAX_SHOWN_ROWS)
        return _render(
            "history.html", names=list(self), rows=rows[omitted_count:], omitted_count=omitted_count
        )


def describe_run(run: Run) -> str:
    """Return one line with the progress and the final metrics of `run`."""
    progress = f"{run.status} at step {run.step:,} of {run.steps:,} on {run.data.name}"
    results = (f"{split} {format_metrics(metrics)}" for split, metrics in run.metrics.items())
    return "; ".join([progress, *results])


def render_run(run: Run) -> str:
    """Return an HTML fragment with a summary of `run`, and its curves."""
    from trainer.runs.curve_charts import build_run_charts

    return _render("run.html", run=run, summary=describe_run(run), charts=build_run_charts([run]))


def _render(template_name: str, **context: Any) -> str:
    from datatools.inspection.pages import render_page  # imports Pillow

    return render_page(__package__, template_name, **context).decode()
