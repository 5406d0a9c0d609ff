"""`trainer.run` and `trainer.resume`. Importing this module does not import Keras."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datatools.sources.specs import ArraySource, is_array_source
from datatools.utils.environment import StrPath
from datatools.utils.formatting import pluralize
from trainer.config.device_options import DeviceOptions
from trainer.config.run_config import (
    RunConfig,
    build_run_config,
    build_stored_run_config,
    merge_overrides,
)
from trainer.engines.cluster_config import get_worker_count
from trainer.engines.runtime import Runtime
from trainer.errors import DivergedError, Interrupted, RunError
from trainer.experiments import process
from trainer.runs import checkpoints
from trainer.runs.record import Run, find_run, open_run

if TYPE_CHECKING:
    from trainer.config.recipe import Recipe


def run(
    recipe: "Recipe | StrPath",
    *,
    data: StrPath | ArraySource | None = None,
    out: StrPath | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    seed: int | None = None,
    weights: StrPath | None = None,
    overrides: Mapping[str, Any] | None = None,
    engine: str | None = None,
    device: str = "auto",
    replicas: int | None = None,
    precision: str = "auto",
    tuning: str = "auto",
    cluster: str | None = None,
) -> Run:
    """Train a recipe.

    Args:
        recipe: A `Recipe`, a recipe file, a Caffe solver, or the name of a shipped recipe.
        data: Replaces the recipe's data: a catalog name, a data set's directory, any source that
            `datatools convert` reads, or `(images, labels)` arrays.
        out: The run directory, by default `runs/<recipe>-NNN`. If it holds this same run, that
            run is continued.
        steps: Replaces the recipe's length, in steps.
        epochs: Replaces the recipe's length, in epochs.
        seed: Replaces the recipe's seed.
        weights: A run, a Keras file or a caffemodel to initialize the model from.
        overrides: Plain values for any other fields, by dotted key, such as `schedule.base`.
        engine: `tensorflow` or `jax`.
        device: `auto`, `cpu` or `gpu`.
        replicas: The number of data-parallel replicas in this process.
        precision: `auto`, `float32`, `bfloat16` or `float16`.
        tuning: The device for which the engine selects its optimizations: `auto`, `cpu` or `gpu`.
        cluster: `slurm` to train as one worker of a Slurm job. `TF_CONFIG` needs no option.

    Returns:
        The finished run.

    Raises:
        RecipeError: The recipe or an option is invalid.
        DataError: The data is missing or invalid.
        RunError: `out` holds a different run.
        DivergedError: The loss or the weights became non-finite.
        Interrupted: Ctrl-C or SIGTERM stopped the run, after a checkpoint.
    """
    return start_run(
        recipe,
        data=data,
        out=out,
        steps=steps,
        epochs=epochs,
        seed=seed,
        weights=weights,
        overrides=overrides,
        cluster=cluster,
        engine=engine,
        device=device,
        replicas=replicas,
        precision=precision,
        tuning=tuning,
    )


def start_run(
    recipe: "Recipe | StrPath",
    *,
    retain_engine: bool = False,
    out: StrPath | None = None,
    cluster: str | None = None,
    **options: Any,
) -> Run:
    """Implement `run`. With `retain_engine`, the next run may reuse this one's compiled engine."""
    config, device_options = parse_run_arguments(recipe, **options)
    config = replace(config, retain_engine=retain_engine)
    if out is not None:
        directory = Path(out).expanduser()
        config = replace(config, output_directory=directory, stored_run=find_run(directory))
    return _launch_run(config, device_options, cluster)


def parse_run_arguments(
    recipe: "Recipe | StrPath",
    *,
    data: StrPath | ArraySource | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    seed: int | None = None,
    weights: StrPath | None = None,
    overrides: Mapping[str, Any] | None = None,
    **device_arguments: Any,
) -> tuple[RunConfig, DeviceOptions]:
    """Return what the arguments of `run`, other than `out` and `cluster`, ask to train."""
    device_options = DeviceOptions(**device_arguments)
    if is_array_source(data):
        from datatools.conversion.resolver import resolve_dataset

        data = resolve_dataset(data).location  # cached by content, so that the run can resume
    weights_path = None if weights is None else Path(weights).expanduser()
    overrides = merge_overrides(
        overrides, data=data, steps=steps, epochs=epochs, seed=seed, weights=weights_path
    )
    return build_run_config(recipe, overrides), device_options


def resume(path: StrPath, *, data: StrPath | None = None, cluster: str | None = None) -> Run:
    """Continue a run from its last checkpoint, to the same bits as an uninterrupted run.

    Args:
        path: The run's directory.
        data: Where the run's data is now, if it has moved separately from the run. For a solver,
            the directory that holds its databases. The records must be the same.
        cluster: As for `run`.

    Returns:
        The finished run.

    Raises:
        RunError: The data or the code differs from the run's, or the run has no recipe file.
        DivergedError: As for `run`.
        Interrupted: As for `run`.
    """
    stored_run = open_run(path)
    if stored_run.has_ended:
        return require_finished(stored_run)
    if stored_run.recipe_file is None:
        raise RunError(
            f"{stored_run.path} has no recipe file. "
            f"To continue it, {_format_resume_advice(stored_run)}"
        )
    return _launch_run(build_stored_run_config(stored_run, data), DeviceOptions(), cluster)


def _launch_run(config: RunConfig, device_options: DeviceOptions, cluster: str | None) -> Run:
    worker_count, stored_run = get_worker_count(cluster), config.stored_run
    if stored_run:
        device_options = device_options.with_recorded_defaults(stored_run.engine)
        if stored_run.engine.workers != worker_count:
            raise RunError(
                f"{stored_run.path} is a run of {pluralize(stored_run.engine.workers, 'worker')}, "
                f"and TF_CONFIG or Slurm must give it as many again, not {worker_count}"
            )
    runtime = device_options.create_runtime(worker_count, stored_run.engine if stored_run else None)
    config = replace(config, precision=device_options.precision, tuning=device_options.tuning)
    return require_finished(process.call_with_runtime(_import_and_execute_run, runtime, config))


def _import_and_execute_run(runtime: Runtime, config: RunConfig) -> Run:
    from trainer.experiments.runner import execute_run  # imports Keras

    return execute_run(runtime, config)


def require_finished(run: Run) -> Run:
    """Return `run`, or raise `Interrupted` or `DivergedError` according to its status."""
    if run.status == "interrupted":
        raise Interrupted(
            f"stopped at step {run.step:,}. To continue, {_format_resume_advice(run)}"
        )
    if run.status == "diverged":
        paths = checkpoints.list_checkpoints(run.path)
        raise DivergedError(
            f"{run.path} diverged: its loss or weights were not finite after step {run.step:,}. "
            + (f"The last good checkpoint is {paths[-1]}. " if paths else "")
            + "Start a new run with a lower learning rate."
        )
    return run


def _format_resume_advice(run: Run) -> str:
    if run.engine.workers > 1:
        return f"start the same command on all {run.engine.workers} workers again"
    if run.recipe_file:
        return f"run: trainer resume {shlex.quote(str(run.path))}"
    return f"call trainer.run again with the same recipe and out={str(run.path)!r}"
