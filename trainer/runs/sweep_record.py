"""`sweep.json`: what a sweep searches, and the result of each trial."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from datatools.utils import filesystem
from trainer.errors import RunError
from trainer.runs.directory import SWEEP_FILENAME
from trainer.runs.json_record import JsonObject, get_typed_value, parse_dataclass

FORMAT_VERSION = 1

TrialStatus = Literal["running", "finished", "diverged"]


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    """One combination of settings, with its validation result.

    Attributes:
        name: The name of its subdirectory, such as `trial-001`.
        status: `diverged` if any of its runs diverged.
        overrides: The searched settings, by dotted key.
        runs: The run directories, one for each fold and seed. For `Sweep.best`, the final run.
        mean: The mean of the monitored metric. None unless every run has a finite value.
        std: Its sample standard deviation. None for a single run.
        loss: The mean validation loss, which decides ties.
    """

    name: str
    status: TrialStatus = "running"
    overrides: dict[str, Any]
    runs: list[Path]
    mean: float | None = None
    std: float | None = None
    loss: float | None = None


@dataclass(frozen=True, kw_only=True)
class SearchRange:
    """The inclusive bounds of a number. With `log`, its logarithm is searched uniformly."""

    low: Any  # an int or a float, as given
    high: Any
    log: bool = False


@dataclass(frozen=True, kw_only=True)
class SweepDefinition:
    """The arguments that identify a sweep, besides the recipe and data that its runs record.

    `overrides` are those that all trials share. The other fields are those of `run_sweep`.
    """

    overrides: dict[str, Any]
    grid: dict[str, list[Any]]
    ranges: dict[str, SearchRange]
    trials: int | None
    folds: int | None
    seeds: int | None

    @property
    def keys(self) -> list[str]:
        """The dotted keys that are searched."""
        return [*self.grid, *self.ranges]


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """A sweep's directory, `path`, and the fields of its `sweep.json`; see docs/sweeps.md.

    Attributes:
        definition: What is searched.
        monitor: The name of the validation metric that is compared. None before the first result.
        monitor_mode: `max` or `min`, whichever is better.
        trials: The trials so far, in order.
        best: The winning trial with its final run, once that has finished.
        test_metrics: The final run's metrics on the test split, if the data has one.
    """

    path: Path
    definition: SweepDefinition
    monitor: str | None = None
    monitor_mode: str | None = None
    trials: list[TrialResult] = field(default_factory=list)
    best: TrialResult | None = None
    test_metrics: dict[str, float | None] = field(default_factory=dict)

    def rank_trials(self) -> list[TrialResult]:
        """Return the trials that have a `mean`, best first. Ties go to the lower `loss`."""
        sign = -1 if self.monitor_mode == "max" else 1
        return sorted(
            (trial for trial in self.trials if trial.mean is not None),
            key=lambda trial: (sign * (trial.mean or 0), trial.loss is None, trial.loss),
        )

    def to_json(self) -> JsonObject:
        """Return the output of `trainer sweep --json`."""
        content: JsonObject = json.loads(json.dumps(asdict(self), default=Path.as_posix))
        return content

    def save(self) -> None:
        """Write `sweep.json` atomically, with run directories relative to `path`."""
        content = _map_run_paths(self, lambda path: path.relative_to(self.path)).to_json()
        del content["path"]
        text = json.dumps({"format": FORMAT_VERSION} | content, indent=2) + "\n"
        filesystem.write_bytes_atomically(self.path / SWEEP_FILENAME, text.encode())


def find_sweep(directory: Path) -> Sweep | None:
    """Return the sweep in `directory`, or None if it has none.

    Raises:
        RunError: `sweep.json` is damaged or in a later format.
    """
    if not filesystem.is_file(record_path := directory / SWEEP_FILENAME):
        return None
    try:
        content = json.loads(record_path.read_bytes())
        if (format_version := get_typed_value(content, "format", int)) != FORMAT_VERSION:
            raise RunError(
                f"{record_path} has format {format_version}, which needs a later demitasse"
            )
        sweep = parse_dataclass(Sweep, content | {"path": directory})
    except ValueError as error:
        raise RunError(
            f"{record_path} is damaged, or is not a sweep's record: {error}. Delete it and repeat "
            "the `trainer sweep` command, which reuses the finished runs."
        ) from None
    return _map_run_paths(sweep, directory.joinpath)


def _map_run_paths(sweep: Sweep, convert: Callable[[Path], Path]) -> Sweep:
    def convert_trial(trial: TrialResult) -> TrialResult:
        return replace(trial, runs=list(map(convert, trial.runs)))

    trials = list(map(convert_trial, sweep.trials))
    return replace(sweep, trials=trials, best=sweep.best and convert_trial(sweep.best))
