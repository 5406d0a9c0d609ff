"""`trainer.run_sweep`. Importing this module does not import Keras."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datatools.utils import filesystem
from datatools.utils.environment import StrPath
from trainer.config.device_options import DeviceOptions
from trainer.config.run_config import RunConfig
from trainer.engines.cluster_config import get_worker_count
from trainer.engines.runtime import Runtime
from trainer.errors import RecipeError, RunError
from trainer.experiments import process
from trainer.experiments.api import parse_run_arguments
from trainer.experiments.search.definition import build_definition, require_same_definition
from trainer.runs.directory import RECORD_FILENAME, WINNER_DIRECTORY
from trainer.runs.record import Run, find_run
from trainer.runs.sweep_record import Sweep, SweepDefinition, find_sweep

if TYPE_CHECKING:
    from trainer.config.recipe import Recipe


def run_sweep(
    recipe: "Recipe | StrPath",
    *,
    out: StrPath,
    grid: Mapping[str, Sequence[Any]] | None = None,
    ranges: Mapping[str, Sequence[Any]] | None = None,
    trials: int | None = None,
    folds: int | None = None,
    seeds: int | None = None,
    cluster: str | None = None,
    **options: Any,
) -> Sweep:
    """Search a recipe's settings by validation, and score the test split for the winner only.

    Args:
        recipe: A `Recipe`, a recipe file, or the name of a shipped recipe.
        out: The sweep's directory. If it holds this same sweep, that sweep is continued.
        grid: The values to try, by dotted key. Without `trials`, every combination is tried.
        ranges: `(low, high)` or `(low, high, "log")`, by dotted key. They need `trials`.
        trials: How many combinations Optuna suggests.
        folds: Validate each trial on this many folds of the training split.
        seeds: Train each trial with this many consecutive seeds.
        cluster: As for `run`, but a sweep has only one worker.
        **options: The other arguments of `run`, such as `data` and `overrides`, for every trial.

    Returns:
        The finished sweep. `best.runs[0]` is the winner's run, which `out` stands for too.

    Raises:
        RecipeError: The recipe, a searched value or an option is invalid.
        DataError: The data is missing or invalid.
        RunError: `out` holds a run or a different sweep.
        DivergedError: Every trial diverged, or the winner's final run did.
        Interrupted: Ctrl-C or SIGTERM stopped the sweep.
    """
    if (worker_count := get_worker_count(cluster)) > 1:
        raise RunError(
            f"a sweep runs in one process, not on {worker_count} workers; pass --cluster none"
        )
    config, device_options = parse_run_arguments(recipe, **options)
    if config.recipe_file and config.recipe_file.is_solver:
        raise RecipeError(
            f"{config.recipe_file.path} is a Caffe solver, which has no validation split to select "
            "by. A sweep needs a Python recipe."
        )
    definition = build_definition(
        config.overrides, grid or {}, ranges or {}, trials=trials, folds=folds, seeds=seeds
    )
    directory = Path(out).expanduser()
    with filesystem.lock_directory(directory, wait=False):
        sweep, stored_run = _open_or_create_sweep(directory, definition)
        filesystem.remove_temporary_files(directory)
        engine = stored_run.engine if stored_run else None
        runtime_options = (
            device_options.with_recorded_defaults(engine) if engine else device_options
        )
        runtime = runtime_options.create_runtime(recorded_engine=engine)
        return process.call_with_runtime(
            _import_and_execute_sweep, runtime, config, device_options, sweep
        )


def _open_or_create_sweep(directory: Path, definition: SweepDefinition) -> tuple[Sweep, Run | None]:
    """Return the sweep to continue or start, and one of its stored runs if it has any."""
    if stored_sweep := find_sweep(directory):
        trials = [*stored_sweep.trials, *filter(None, [stored_sweep.best])]
        stored_runs = (find_run(path) for trial in trials for path in trial.runs)
        # A sweep that failed before its first run began leaves nothing to preserve.
        if stored_run := next(filter(None, stored_runs), None):
            require_same_definition(stored_sweep, definition)
            return replace(stored_sweep, definition=definition), stored_run
    if (directory / RECORD_FILENAME).exists():
        raise RunError(f"{directory} holds a run, and not a sweep; choose another --out")
    if (winner_path := directory / WINNER_DIRECTORY).exists() and not find_run(winner_path):
        raise RunError(f"{winner_path} exists and is not part of a sweep; choose another --out")
    return Sweep(path=directory, definition=definition), None


def _import_and_execute_sweep(
    runtime: Runtime, config: RunConfig, device_options: DeviceOptions, sweep: Sweep
) -> Sweep:
    from trainer.experiments.search.execution import execute_sweep  # imports Keras

    return execute_sweep(runtime, config, device_options, sweep)
