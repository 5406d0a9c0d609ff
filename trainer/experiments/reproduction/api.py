"""`reproduce`: selects what to train, and the trace to compare it with."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datatools.utils.environment import StrPath
from datatools.utils.formatting import pluralize
from datatools.utils.log import get_logger
from trainer.config import recipe_files
from trainer.config.device_options import DeviceOptions
from trainer.config.run_config import (
    RunConfig,
    build_run_config,
    build_stored_run_config,
    merge_overrides,
)
from trainer.engines.runtime import Runtime
from trainer.errors import RecipeError
from trainer.experiments import process
from trainer.experiments.reproduction import traces
from trainer.experiments.reproduction.verdicts import Verdict, compare_traces
from trainer.runs.record import open_run
from trainer.runs.schema import EngineConfig, Trace

if TYPE_CHECKING:
    from trainer.config.recipe import Recipe

logger = get_logger(__name__)


def reproduce(
    target: "Recipe | StrPath",
    *,
    steps: int | None = None,
    save: StrPath | None = None,
    against: StrPath | None = None,
    data: StrPath | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    engine: str | None = None,
    device: str = "auto",
    replicas: int | None = None,
    precision: str = "auto",
    tuning: str = "auto",
) -> Verdict:
    """Train a run again, or a recipe twice, and compare the results.

    Args:
        target: A run's directory, or any recipe that `run` accepts.
        steps: Train and compare only the first `steps` steps.
        save: The file to write a reference to, if the check passes.
        against: A reference file. `target` is trained once, and compared with it.
        data: As for `run`. For a stored run, the current location of its data.
        seed, overrides: As for `run`. Not allowed for a stored run.
        engine, device, replicas, precision, tuning: As for `run`. The defaults are the values
            that the run or the reference recorded.

    Returns:
        The verdict, with the causes of any difference.

    Raises:
        RecipeError: The arguments conflict, or the recipe is invalid.
        RunError: The run or the reference is damaged.
    """
    if save is not None and against is not None:
        raise RecipeError("give either save or against, and not both")
    reference = None if against is None else traces.read_reference(Path(against).expanduser())
    device_options = DeviceOptions(engine, device, replicas, precision, tuning)
    all_overrides, stored_engine = merge_overrides(overrides, data=data, seed=seed), None
    if (
        isinstance(target, str | Path)
        and target not in recipe_files.list_shipped_recipes()
        and Path(target).expanduser().is_dir()
    ):
        run = open_run(target)
        if keys := sorted(all_overrides.keys() - {"data"}):
            raise RecipeError(
                f"cannot override {', '.join(keys)} when reproducing the run {run.path}; "
                "only data may be given"
            )
        run_config = replace(build_stored_run_config(run, data), from_start=True)
        stored_engine = run.engine
        reference = reference or traces.read_run_trace(run, steps)
    else:
        run_config = build_run_config(target, all_overrides)
    if reference:
        if against is not None and (steps or 0) > reference.step:
            raise RecipeError(
                f"{against} has only {pluralize(reference.step, 'step')}; save it again"
            )
        steps = min(steps or reference.step, reference.step)
        reference = _truncate_trace(reference, steps)
        device_options = _apply_reference_defaults(device_options, reference.engine)
    runtime = device_options.create_runtime(recorded_engine=stored_engine)
    run_config = replace(
        run_config,
        precision=device_options.precision,
        tuning=device_options.tuning,
        reference=reference,
        recompute_fingerprints=True,
    )

    def train_in_subprocess(log_message: str) -> Trace:
        logger.info(log_message)
        trace: Trace = process.call_with_runtime(
            import_and_trace,
            runtime,
            run_config,
            steps,
            stored_engine,
            force_subprocess=True,
        )
        return trace

    expected = reference or train_in_subprocess("training once")
    actual = train_in_subprocess("training again" if against is None else "training")
    verdict = compare_traces(expected, actual)
    if save is not None and verdict.reproduced:
        traces.write_reference(Path(save).expanduser(), actual)
        logger.info(f"wrote {save}")
    return verdict


def _apply_reference_defaults(
    options: DeviceOptions, recorded_engine: EngineConfig
) -> DeviceOptions:
    """Take unset options from the reference, since `auto` may select other values here.

    One machine runs all the replicas of a cluster. A GPU's reference uses a GPU if there is one.
    """
    defaults = replace(recorded_engine, replicas=recorded_engine.replicas * recorded_engine.workers)
    if "gpu" in (recorded_engine.device, options.device):
        defaults = replace(defaults, device="auto", tuning="auto")
    return options.with_recorded_defaults(defaults)


def _truncate_trace(trace: Trace, step_count: int) -> Trace:
    if step_count == trace.step:
        return trace
    return replace(trace, step=step_count, weights_sha256=None, accuracy=None)


def import_and_trace(
    runtime: Runtime, config: RunConfig, max_steps: int | None, stored_engine: EngineConfig | None
) -> Trace:
    """Call `tracing.train_and_trace`, whose module imports Keras, for `call_with_runtime`."""
    from trainer.experiments.reproduction.tracing import train_and_trace

    return train_and_trace(runtime, config, max_steps, stored_engine)
