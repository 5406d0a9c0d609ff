"""Starts or continues one run, in a process whose runtime has been started."""

import json
import time
from contextlib import closing
from dataclasses import replace

from datatools.utils import filesystem
from datatools.utils.formatting import pluralize
from datatools.utils.log import get_logger
from trainer.config.run_config import RunConfig
from trainer.engines import Engine, startup
from trainer.engines.collective import WorkerGroup
from trainer.engines.runtime import Runtime
from trainer.experiments import run_identity
from trainer.experiments.frozen_features import precompute_features
from trainer.experiments.provenance import create_run_record
from trainer.experiments.refit import score_hold_out
from trainer.experiments.task_builder import PreparedRun, prepare_run
from trainer.inference.compiled_copies import compile_after_training
from trainer.models import graph
from trainer.models.backbones import pool
from trainer.runs import checkpoints, directory
from trainer.runs.record import RECORD_FILENAME, Run, open_run
from trainer.tasks.base import Task
from trainer.training.callbacks.base import LoopControl
from trainer.training.distributed import broadcast_run, require_same_run_on_workers
from trainer.training.session import train_on_chief, train_on_non_chief
from trainer.utils import signals

logger = get_logger(__name__)

_retained_engines: dict[str, Engine] = {}  # at most one, by what its compiled programs depend on


def execute_run(runtime: Runtime, config: RunConfig) -> Run:
    """Train the run that `config` describes. Every worker of a cluster calls this.

    Returns:
        The chief's record, whose status is `finished`, `interrupted` or `diverged`.

    Raises:
        RecipeError: The recipe is invalid.
        RunError: The output directory holds a different run, or the workers' runs differ.
    """
    start_time = time.monotonic()
    workers: WorkerGroup = startup.get_engine_module().get_worker_group()
    prepared = prepare_run(config, runtime)
    new_run, source = create_run_record(config, prepared, runtime), prepared.recipe_source
    code_digest = None if source is None else run_identity.digest_recipe_source(new_run, source)
    require_same_run_on_workers(workers, new_run, code_digest)
    control = LoopControl()
    stop_handlers = dict.fromkeys(signals.STOP_SIGNALS, control.stop.set)
    if workers.index:
        with signals.handle_signals(stop_handlers):
            return _execute_on_non_chief(workers, prepared, control)
    with (
        directory.lock_run_directory(config.output_directory, prepared.name) as path,
        signals.handle_signals(stop_handlers),
    ):
        run = _open_or_create_run(replace(new_run, path=path), prepared)
        run = _execute_on_chief(workers, prepared, control, run, config.retain_engine)
    if run.recipe.save_model and not config.retain_engine:
        compile_after_training(run, prepared.task.model, time.monotonic() - start_time)
    return run


def create_engine(task: Task, run: Run) -> Engine:
    """Create the started runtime's engine for `task`, configured as `run` records."""
    engine: Engine = startup.get_engine_module().Engine(task, run.engine)
    return engine


def release_engine() -> None:
    """Discard the engine that a run with `retain_engine` has left for the next one."""
    _retained_engines.clear()


def _execute_on_chief(
    workers: WorkerGroup, prepared: PreparedRun, control: LoopControl, run: Run, retain_engine: bool
) -> Run:
    if broadcast_run(workers, run).has_ended:
        return run
    filesystem.remove_temporary_files(run.path)
    filesystem.remove_temporary_files(run.path / checkpoints.CHECKPOINT_DIRECTORY)
    prepared.write_inference_files(run.path)
    task = prepared.task
    logger.info(
        f"{run.path}: {pluralize(task.steps, 'step')} on {run.data.name}, {_describe_engine(run)}"
    )
    precompute_features(task, control.stop)
    with closing(_reuse_or_create_engine(task, run, retain_engine)) as engine:
        run = score_hold_out(workers, task, engine, control, run)
        run = train_on_chief(workers, task, engine, prepared.callback_config, control, run)
        run = broadcast_run(workers, run)
    if run.status != "finished":  # The engine may not have compiled its evaluations.
        release_engine()
    if retain_engine and run.engine.replicas * run.engine.workers == 1:
        pool.release_backbones(task.model)
    return run


def _execute_on_non_chief(workers: WorkerGroup, prepared: PreparedRun, control: LoopControl) -> Run:
    if (run := broadcast_run(workers, None)).has_ended:
        return run
    logger.info(
        f"worker {workers.index} of {workers.size}: training {run.path}, which the chief writes"
    )
    precompute_features(prepared.task, control.stop)
    with closing(create_engine(prepared.task, run)) as engine:
        score_hold_out(workers, prepared.task, engine, control, run)
        train_on_non_chief(workers, prepared.task, engine, prepared.callback_config, control)
    return broadcast_run(workers, None)


def _reuse_or_create_engine(task: Task, run: Run, retain_engine: bool) -> Engine:
    """Reuse the retained engine, with its compiled programs, if only their inputs have changed."""
    # A custom layer could trace a value that depends on the seed.
    is_reusable = run.architecture and all(
        graph.is_builtin(type(operation)) for operation in graph.list_operations(task.model)
    )
    inputs = {"seed": None, "schedule": run.recipe.schedule is None}
    # A GPU caches a fold's validation records, and balanced class weights are traced constants.
    if run.engine.tuning == "cpu" and run.recipe.get("class_weights") != "balanced":
        inputs["fold"] = None
    key = json.dumps(
        [run.architecture, run.engine, run.data, run.code_digests, run.recipe | inputs]
    )
    if engine := _retained_engines.pop(key, None):
        engine.reset_for_task(task)
    release_engine()
    engine = engine or create_engine(task, run)
    if retain_engine and is_reusable:
        _retained_engines[key] = engine
    return engine


def _describe_engine(run: Run) -> str:
    """Return a phrase such as `in float32 with JAX, 2 replicas`."""
    engine = run.engine
    parts = [f"in {engine.precision}" + (" with JAX" if engine.name == "jax" else "")]
    if engine.device == "gpu":
        parts.append(f"on {run.hardware.gpu}")
    if (replica_count := engine.replicas * engine.workers) > 1:
        parts.append(f"{replica_count} replicas")
    return ", ".join(parts)


def _open_or_create_run(new_run: Run, prepared: PreparedRun) -> Run:
    """Return the same run if `new_run.path` holds it, or else write the files of `new_run`."""
    source = prepared.recipe_source
    if (new_run.path / RECORD_FILENAME).exists():
        stored_run = open_run(new_run.path)
        run_identity.require_same_run(stored_run, new_run, source)
        if stored_run.has_ended:
            return stored_run
        data = stored_run.data.with_changes(location=new_run.data.location)
        return replace(stored_run, data=data)
    directory.require_no_file_conflicts(new_run, source, prepared.imports)
    for name, module_source in prepared.imports.items():
        module_path = new_run.path / directory.IMPORTS_DIRECTORY / name
        filesystem.write_bytes_atomically(module_path, module_source)
    if source is not None:
        filesystem.write_bytes_atomically(directory.get_recipe_copy_path(new_run), source)
    new_run.save()
    return new_run
