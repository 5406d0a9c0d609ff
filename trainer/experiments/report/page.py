"""`write_report`: collects the data of runs and sweeps, and renders `templates/report.html`."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from datatools.errors import DemitasseError
from datatools.inspection.pages import HTML_SUFFIXES, render_page
from datatools.utils import filesystem
from datatools.utils.environment import StrPath
from datatools.utils.log import get_logger
from trainer.errors import RunError
from trainer.experiments.report.evaluation import EvaluationView, evaluate_run
from trainer.experiments.report.rerun import format_rerun_command
from trainer.experiments.report.settings import DIGEST_PREFIX_LENGTH, compare_settings
from trainer.experiments.report.sweep_charts import build_sweep_charts
from trainer.runs.curve_charts import build_run_charts
from trainer.runs.directory import WINNER_DIRECTORY
from trainer.runs.metrics import SUBSET_SIZE_COLUMN
from trainer.runs.record import Run, find_run, open_run
from trainer.runs.sweep_record import find_sweep
from trainer.utils.formatting import format_metric, format_value

logger = get_logger(__name__)


@dataclass(frozen=True)
class _RunSection:
    run: Run
    rerun_command: str | None
    evaluation: EvaluationView | None = None
    evaluation_error: str | None = None


def write_report(
    runs: StrPath | Sequence[StrPath], out: StrPath, *, trust_recipe: bool = False
) -> Path:
    """Write one self-contained HTML page that compares finished or unfinished runs.

    Args:
        runs: Run directories. The output directory of `run --seeds` expands to its runs, and that
            of `sweep` adds its trials' results and its winner.
        out: The `.html` file to write.
        trust_recipe: Whether a run's recipe may be executed to load its custom layers.

    Returns:
        The path of the page.

    Raises:
        RunError: `out` has another suffix, or a directory contains neither a run nor a sweep.
    """
    output_path = Path(out).expanduser()
    if output_path.suffix.lower() not in HTML_SUFFIXES:
        raise RunError(f"{output_path} must end in .html")
    sweeps, opened_runs = [], list[Run]()
    for path in [runs] if isinstance(runs, str | PathLike) else runs:
        if sweep := find_sweep(directory := Path(path).expanduser()):
            sweeps.append((sweep, build_sweep_charts(sweep)))
            opened_runs += filter(None, [find_run(directory / WINNER_DIRECTORY)])
        else:
            opened_runs += map(open_run, _list_run_directories(directory))
    page = render_page(
        [__package__, "trainer.runs"],
        "report.html",
        sweeps=sweeps,
        sections=[_build_run_section(run, trust_recipe) for run in opened_runs],
        charts=build_run_charts(opened_runs),
        has_subset_scores=any(SUBSET_SIZE_COLUMN in run.history for run in opened_runs),
        settings=compare_settings(opened_runs),
        format_metric=format_metric,
        format_value=format_value,
        digest_length=DIGEST_PREFIX_LENGTH,
    )
    filesystem.write_bytes_atomically(output_path, page)
    return output_path


def _list_run_directories(directory: Path) -> list[Path]:
    """Return the runs of several seeds or folds that are in `directory`, or else itself."""
    return sorted([*directory.glob("seed-*/"), *directory.glob("fold-*/")]) or [directory]


def _build_run_section(run: Run, trust_recipe: bool) -> _RunSection:
    rerun_command = format_rerun_command(run)
    try:
        return _RunSection(run, rerun_command, evaluate_run(run, trust_recipe=trust_recipe))
    except DemitasseError as error:
        logger.info(f"no evaluation of {run.path}: {error}")
        return _RunSection(run, rerun_command, evaluation_error=str(error))
