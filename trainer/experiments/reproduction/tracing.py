"""Trains a recipe with no run directory, and returns the trace that `reproduce` compares."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.utils.progress import Progress
from trainer.config.run_config import RunConfig
from trainer.engines.runtime import Runtime
from trainer.errors import Interrupted
from trainer.experiments.provenance import create_run_record
from trainer.experiments.reproduction import traces
from trainer.experiments.runner import create_engine
from trainer.experiments.task_builder import prepare_run
from trainer.models.digests import compute_weights_sha256
from trainer.runs.schema import EngineConfig, Trace
from trainer.tasks.base import Task
from trainer.training.callbacks.base import Callback, LoopControl, TrainingEvent
from trainer.training.callbacks.best_model import ValidationTracker
from trainer.training.callbacks.early_stopping import EarlyStopping
from trainer.training.callbacks.fallback import FallbackSelector
from trainer.training.callbacks.progress import ProgressBar
from trainer.training.loop import run_training_loop
from trainer.training.session import add_metrics
from trainer.utils import signals

_REUSED_ENGINE_FIELDS = ("xla", "looped", "resident", "rewrites")


def train_and_trace(
    runtime: Runtime, config: RunConfig, max_steps: int | None, stored_engine: EngineConfig | None
) -> Trace:
    """Train from step 0, and return the trace.

    Args:
        runtime: The started runtime.
        config: What to train.
        max_steps: Stop after this many steps of the full run's schedule.
        stored_engine: A stored run's engine, whose optimizations are reused on the same device.

    Raises:
        Interrupted: Ctrl-C or SIGTERM stopped the training.
    """
    prepared = prepare_run(config, runtime)
    run = create_run_record(config, prepared, runtime)
    if stored_engine and all(
        stored_engine[key] == run.engine[key] for key in ("name", "device", "tuning")
    ):
        reused_fields = {key: stored_engine[key] for key in _REUSED_ENGINE_FIELDS}
        run = replace(run, engine=run.engine.with_changes(**reused_fields))
    patience = prepared.callback_config.patience
    task = _truncate_task(prepared.task, max_steps, has_early_stopping=bool(patience))
    control, collector, tracker = LoopControl(), _LossCollector(), ValidationTracker(task.monitor)
    early_stopping = EarlyStopping(tracker, task, patience, control)
    with (
        closing(create_engine(task, run)) as engine,
        signals.handle_signals(dict.fromkeys(signals.STOP_SIGNALS, control.stop.set)),
        Progress("step", task.steps, "step") as progress,
    ):
        callbacks = [collector, ProgressBar(progress), tracker, early_stopping]
        callbacks.append(FallbackSelector(task, engine, control))
        last_event = run_training_loop(task, engine, callbacks, control)
    if last_event.status == "interrupted":
        raise Interrupted("training was interrupted before the traces could be compared")
    run = add_metrics(run, last_event.evaluation_results)
    run = replace(run, weights_sha256=compute_weights_sha256(task.model))
    losses = np.concatenate(collector.losses)[:max_steps]
    is_complete = last_event.status == "finished"
    return traces.build_trace(run, prepared.recipe_source, losses, is_complete=is_complete)


class _LossCollector(Callback):
    def __init__(self) -> None:
        self.losses: list[NDArray[Any]] = []

    def on_steps_end(self, event: TrainingEvent) -> None:
        self.losses.append(event.train_outputs["loss"])


def _truncate_task(task: Task, max_steps: int | None, *, has_early_stopping: bool) -> Task:
    """Return `task` with at most `max_steps` steps, the same learning rates and no checkpoints."""
    # The recipe's callbacks are not called.
    task = replace(task, pause_intervals=(task.fallback.step,) if task.fallback else ())
    if not has_early_stopping:  # periodic evaluations then have no effect on the trace
        evaluations = tuple(replace(evaluation, interval=None) for evaluation in task.evaluations)
        task = replace(task, evaluations=evaluations)
    if task.fallback and task.fallback.step == max_steps:
        max_steps = task.fallback.step + 1  # The fallback is selected when that step begins.
    schedule, full_steps = task.schedule, task.steps
    if max_steps is None or max_steps >= full_steps:
        return replace(task, checkpoint_every=None)
    full_length_schedule = (lambda step, _: schedule(step, full_steps)) if schedule else None
    return replace(
        task,
        steps=max_steps,
        full_steps=full_steps,
        schedule=full_length_schedule,
        checkpoint_every=None,
    )
