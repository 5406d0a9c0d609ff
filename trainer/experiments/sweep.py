"""Trains one recipe several times with different overrides, and summarizes the runs."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datatools.utils.environment import StrPath
from trainer.config.run_config import merge_overrides
from trainer.experiments.api import start_run
from trainer.runs.record import Run
from trainer.utils.validation import require_number

if TYPE_CHECKING:
    from trainer.config.recipe import Recipe


@dataclass(frozen=True)
class Trial:
    """One run of a sweep: the name of its subdirectory, and its overrides by dotted key."""

    name: str
    overrides: Mapping[str, Any]


@dataclass(frozen=True)
class SweepResult:
    """Finished runs, and the mean and sample standard deviation of one of their metrics.

    `metric_name` is such as `test_accuracy`: the monitored metric on the test split, or else on the
    validation split. With neither split, it and both statistics are None.
    """

    runs: list[Run]
    metric_name: str | None
    mean: float | None
    std: float | None


def run_seeds(
    recipe: "Recipe | StrPath",
    count: int,
    *,
    seed: int | None = None,
    out: StrPath | None = None,
    **options: Any,
) -> SweepResult:
    """Train a recipe with `count` consecutive seeds.

    Args:
        recipe: As for `run`.
        count: The number of seeds, at least 2.
        seed: The first seed, by default 0.
        out: If given, each run's directory is `seed-N` under it.
        **options: The other arguments of `run`, whose errors this raises too.

    Returns:
        The runs, with the mean and standard deviation of their monitored metric.
    """
    require_number("seeds", count, 2, integer=True)
    seeds = range(seed or 0, (seed or 0) + count)
    trials = [Trial(f"seed-{trial_seed}", {"seed": trial_seed}) for trial_seed in seeds]
    return _summarize_runs(run_trials(recipe, trials, out, **options))


def run_trials(
    recipe: Recipe | StrPath,
    trials: Sequence[Trial],
    output_directory: StrPath | None,
    overrides: Mapping[str, Any] | None = None,
    **options: Any,
) -> list[Run]:
    """Train `recipe` once for each trial, in order, and return the finished runs.

    Args:
        recipe: As for `run`.
        trials: What differs between the runs.
        output_directory: The parent of the run directories, or None for the default ones.
        overrides: The overrides that all trials share. A trial may not repeat their keys.
        **options: The other arguments of `run`.
    """
    return [
        start_run(
            recipe,
            out=None if output_directory is None else Path(output_directory, trial.name),
            overrides=merge_overrides(overrides, **trial.overrides),
            retain_engine=index < len(trials) - 1,
            **options,
        )
        for index, trial in enumerate(trials)
    ]


def _summarize_runs(runs: list[Run]) -> SweepResult:
    name = runs[0].monitor or "accuracy"
    for split in ("test", "val"):
        values = [x for run in runs if (x := run.metrics.get(split, {}).get(name)) is not None]
        if len(values) == len(runs):
            mean, std = statistics.mean(values), statistics.stdev(values)
            return SweepResult(runs, f"{split}_{name}", mean, std)
    return SweepResult(runs, None, None, None)
