"""Runs or continues a sweep's trials and its final run, in a process whose runtime has started."""

import shutil
import statistics
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from datatools.utils import filesystem
from datatools.utils.log import get_logger
from trainer.config.device_options import DeviceOptions
from trainer.config.run_config import RunConfig
from trainer.engines.runtime import Runtime
from trainer.errors import DivergedError, Interrupted, RecipeError
from trainer.experiments import runner
from trainer.experiments.api import require_finished
from trainer.experiments.run_data import share_datasets
from trainer.experiments.search.definition import count_trials
from trainer.experiments.search.planning import SweepPlan, plan_sweep
from trainer.experiments.search.suggestions import suggest_overrides
from trainer.runs.directory import WINNER_DIRECTORY
from trainer.runs.record import Run, find_run, open_run
from trainer.runs.sweep_record import Sweep, TrialResult
from trainer.utils import signals
from trainer.utils.formatting import format_metric, format_overrides

logger = get_logger(__name__)

_INTERRUPTED_MESSAGE = "the sweep has stopped. To continue it, repeat the same command."


@dataclass(frozen=True)
class _RunLauncher:
    """Trains the runs of one sweep, in this process."""

    runtime: Runtime
    config: RunConfig
    device_options: DeviceOptions

    def execute(self, directory: Path, overrides: dict[str, Any]) -> Run:
        """Return the run in `directory` once it has ended. A stored one must be the same run."""
        options = self.device_options
        if stored_run := find_run(directory):
            options = options.with_recorded_defaults(stored_run.engine)
        config = replace(
            self.config,
            overrides=overrides,
            output_directory=directory,
            stored_run=stored_run,
            precision=options.precision,
            tuning=options.tuning,
            retain_engine=directory.name != WINNER_DIRECTORY,
        )
        run = runner.execute_run(self.runtime, config)
        if run.status == "interrupted":
            _raise_interrupted()
        return run


def execute_sweep(
    runtime: Runtime, config: RunConfig, device_options: DeviceOptions, sweep: Sweep
) -> Sweep:
    """Finish `sweep`, whose directory the caller has locked. `run_sweep` lists the errors.

    Args:
        runtime: The started runtime.
        config: The recipe, with the overrides that all trials share.
        device_options: The user's options, of which the precision and the tuning apply.
        sweep: A new sweep, or the stored one with the current spelling of its definition.
    """
    launcher = _RunLauncher(runtime, config, device_options)
    # Between runs there is nothing to checkpoint. A run installs its own handlers.
    stop_handlers = dict.fromkeys(signals.STOP_SIGNALS, _raise_interrupted)
    try:
        with share_datasets(), signals.handle_signals(stop_handlers):
            plan = plan_sweep(config, sweep.definition)
            _require_same_recipe_and_data(launcher, plan, sweep)
            return _finish_winner(launcher, plan, _run_trials(launcher, plan, sweep))
    finally:
        runner.release_engine()


def _raise_interrupted() -> None:
    raise Interrupted(_INTERRUPTED_MESSAGE)


def _require_same_recipe_and_data(launcher: _RunLauncher, plan: SweepPlan, sweep: Sweep) -> None:
    """Launch one stored run again, which compares its code, data and device options."""
    runs: dict[Path, dict[str, Any]] = {}
    for trial in sweep.trials:
        runs |= plan.list_runs(sweep.path / trial.name, trial.overrides)
    if sweep.best:
        runs[sweep.best.runs[0]] = plan.winner_overrides | sweep.best.overrides
    if directory := next(filter(find_run, runs), None):
        launcher.execute(directory, runs[directory])


def _run_trials(launcher: _RunLauncher, plan: SweepPlan, sweep: Sweep) -> Sweep:
    if sweep.trials and sweep.trials[-1].status == "running":
        sweep = _run_last_trial(launcher, plan, sweep)
    while (settings := suggest_overrides(sweep, plan.integer_keys, plan.seed)) is not None:
        name = f"trial-{len(sweep.trials) + 1:03d}"
        directories = list(plan.list_runs(sweep.path / name, settings))
        trial = TrialResult(name=name, overrides=settings, runs=directories)
        sweep = replace(sweep, trials=[*sweep.trials, trial])
        sweep.save()
        sweep = _run_last_trial(launcher, plan, sweep)
    if len(sweep.trials) < count_trials(sweep.definition):
        logger.info(f"no untried settings were found after {len(sweep.trials):,} trials")
    return sweep


def _run_last_trial(launcher: _RunLauncher, plan: SweepPlan, sweep: Sweep) -> Sweep:
    """Return the saved `sweep`, with the result of its last trial."""
    *earlier_trials, trial = sweep.trials
    label = f"trial {len(sweep.trials):,} of {count_trials(sweep.definition):,}"
    logger.info(f"{label}: {format_overrides(trial.overrides)}")
    runs = []
    for directory, overrides in plan.list_runs(sweep.path / trial.name, trial.overrides).items():
        try:
            runs.append(run := launcher.execute(directory, overrides))
        except RecipeError as error:
            raise RecipeError(f"{label} ({format_overrides(trial.overrides)}): {error}") from None
        if run.status == "diverged":
            break
    trial = _summarize_trial(trial, runs)
    monitor = str(run.monitor)
    result = f"validation {monitor} {format_metric(monitor, trial.mean)}"
    logger.info(f"{label}: {result if trial.status == 'finished' else 'diverged'}")
    trials = [*earlier_trials, trial]
    sweep = replace(sweep, trials=trials, monitor=monitor, monitor_mode=run.monitor_mode)
    sweep.save()
    return sweep


def _summarize_trial(trial: TrialResult, runs: list[Run]) -> TrialResult:
    if runs[-1].status == "diverged":
        return replace(trial, status="diverged", runs=[run.path for run in runs])

    def list_values(name: str | None) -> list[float]:
        values = [x for run in runs if (x := run.metrics["val"].get(str(name))) is not None]
        return values if len(values) == len(runs) else []

    values, losses = list_values(runs[0].monitor), list_values("loss")
    return replace(
        trial,
        status="finished",
        mean=statistics.mean(values) if values else None,
        std=statistics.stdev(values) if len(values) > 1 else None,
        loss=statistics.mean(losses) if losses else None,
    )


def _finish_winner(launcher: _RunLauncher, plan: SweepPlan, sweep: Sweep) -> Sweep:
    """Make the final run, the only one that opens the test split, and return the saved `sweep`."""
    directory = sweep.path / WINNER_DIRECTORY
    if sweep.best and find_run(directory):
        return sweep
    if not (ranked_trials := sweep.rank_trials()):
        raise DivergedError(
            f"{sweep.path} has no winner: every trial diverged, or has an undefined validation "
            f"{sweep.monitor}. Start a new sweep with lower learning rates, or another monitor."
        )
    winner = ranked_trials[0]
    tie_count = sum(trial.mean == winner.mean for trial in ranked_trials)
    tie = f", by its loss among {tie_count:,} tied trials" if tie_count > 1 else ""
    logger.info(f"{winner.name} is the best{tie}: {format_overrides(winner.overrides)}")
    overrides = plan.winner_overrides | winner.overrides
    if not (plan.retrains_winner or directory.exists()) and find_run(winner.runs[0]):
        _copy_as_unfinished(winner.runs[0], directory, overrides, plan.winner_fields)
    run = require_finished(launcher.execute(directory, overrides))
    best = replace(winner, runs=[directory])
    sweep = replace(sweep, best=best, test_metrics=run.metrics.get("test", {}))
    sweep.save()
    return sweep


def _copy_as_unfinished(
    source: Path, target: Path, overrides: dict[str, Any], recipe_fields: dict[str, bool]
) -> None:
    """Copy a finished run as one that stopped at its last step, with only evaluations left."""
    with filesystem.write_atomically(target) as temporary_path:
        shutil.copytree(source, temporary_path)
        run = open_run(temporary_path)
        recipe = run.recipe.with_changes(**recipe_fields)
        replace(run, status="interrupted", overrides=overrides, recipe=recipe).save()
        for path in temporary_path.rglob("*"):
            filesystem.fsync_path(path)
