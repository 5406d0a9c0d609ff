"""The training loop: decides when to train, evaluate and checkpoint."""

import time
from collections.abc import Sequence

import numpy as np

from trainer.data.datasets import Arrays
from trainer.engines import Engine
from trainer.runs.checkpoints import INITIAL_CHECKPOINT, Checkpoint
from trainer.runs.record import RunStatus
from trainer.tasks.base import Evaluation, Task
from trainer.tasks.metrics import compute_metric
from trainer.training.callbacks.base import Callback, LoopControl, TrainingEvent


def run_training_loop(
    task: Task,
    engine: Engine,
    callbacks: Sequence[Callback],
    control: LoopControl,
    checkpoint: Checkpoint = INITIAL_CHECKPOINT,
) -> TrainingEvent:
    """Train until the run finishes, is stopped or diverges.

    Args:
        task: The length of the run, and its evaluations and checkpoint interval.
        engine: Runs the steps and evaluations of `task`.
        callbacks: Receive each event, in this order.
        control: Flags that the loop reads between iterations.
        checkpoint: Where to start. If its `state` is empty, the engine keeps its current state.

    Returns:
        The last event, whose status is `finished`, `interrupted` or `diverged`.
    """
    if checkpoint.state:
        engine.restore_state(checkpoint.state)
    for callback in callbacks:
        callback.restore_state(checkpoint)
    step, train_seconds = checkpoint.step, checkpoint.train_seconds
    start_evaluations = [e for e in task.evaluations if e.runs_at_start and step == 0]
    if results := {e.name: run_evaluation(engine, e, 0) for e in start_evaluations}:
        no_outputs: Arrays = {"loss": np.empty(0, np.float32)}
        _dispatch_event(callbacks, TrainingEvent(0, 0.0, no_outputs, results, None, "running"))
    while True:
        for callback in callbacks:
            callback.on_steps_begin()
        event = _run_iteration(task, engine, control, step, train_seconds)
        _dispatch_event(callbacks, event)
        if event.status != "running":
            return event
        step, train_seconds = event.step, event.train_seconds


def run_evaluation(engine: Engine, evaluation: Evaluation, step: int) -> Arrays:
    """Return the metrics of `evaluation` for the engine's current weights, those of `step`."""
    return compute_metric(evaluation.create_metric(), engine.evaluate(evaluation, step))


def _run_iteration(
    task: Task, engine: Engine, control: LoopControl, step: int, train_seconds: float
) -> TrainingEvent:
    """Make one call of `engine.train` from `step`, and then run the evaluations that are due."""
    train_outputs: Arrays = {"loss": np.empty(0, np.float32)}
    evaluation_results, interim_results, is_finite = {}, None, True
    last_step = step if control.finish.is_set() else task.steps
    if step < last_step and not control.stop.is_set():
        step_limit = _get_next_scheduled_step(task, step)
        start_time = time.perf_counter()
        train_outputs, is_finite = _truncate_at_non_finite_loss(engine.train(step, step_limit))
        train_seconds += time.perf_counter() - start_time
        step += len(train_outputs["loss"])
    if is_finite and (train_outputs["loss"].size or control.finish.is_set()):
        if step == last_step:
            engine.finalize_weights()
        evaluation_results = {
            evaluation.name: run_evaluation(engine, evaluation, step)
            for evaluation in task.evaluations
            if evaluation.is_due(step, last_step)
        }
        interim = task.interim_evaluation
        if interim and interim.is_due(step, last_step) and interim.name not in evaluation_results:
            interim_results = run_evaluation(engine, interim, step)

    status: RunStatus = "running"
    if step >= last_step:
        status = "finished"
    elif control.stop.is_set():
        status = "interrupted"
    is_checkpoint_step = task.checkpoint_every and step % task.checkpoint_every == 0
    state = None
    if is_finite and (is_checkpoint_step or status != "running" or control.checkpoint.is_set()):
        control.checkpoint.clear()
        state = engine.get_state()
        # The loss reveals non-finite weights one step later, too late for this checkpoint.
        is_finite = all(np.isfinite(array).all() for array in state.values())
    if not is_finite:
        state, status = None, "diverged"
    return TrainingEvent(
        step, train_seconds, train_outputs, evaluation_results, state, status, interim_results
    )


def _dispatch_event(callbacks: Sequence[Callback], event: TrainingEvent) -> None:
    for callback in callbacks:
        callback.on_steps_end(event)
    if event.state is not None:
        checkpoint = Checkpoint(event.step, event.train_seconds, event.state)
        for callback in callbacks:
            checkpoint = callback.add_state(checkpoint)
        for callback in callbacks:
            callback.on_checkpoint(event, checkpoint)
    if event.status != "running":
        for callback in callbacks:
            callback.on_train_end(event)


def _get_next_scheduled_step(task: Task, step: int) -> int:
    """Return the first step after `step` with an evaluation, a checkpoint, a pause or the end."""
    evaluation_intervals = (evaluation.interval for evaluation in task.logged_evaluations)
    intervals = task.checkpoint_every, *task.pause_intervals, *evaluation_intervals
    next_steps = (step + interval - step % interval for interval in intervals if interval)
    return min([task.steps, *next_steps])


def _truncate_at_non_finite_loss(train_outputs: Arrays) -> tuple[Arrays, bool]:
    """Return the rows before the first non-finite loss, and whether all losses were finite."""
    non_finite_indices = np.flatnonzero(~np.isfinite(train_outputs["loss"]))
    if not non_finite_indices.size:
        return train_outputs, True
    return {name: rows[: non_finite_indices[0]] for name, rows in train_outputs.items()}, False
