"""A recipe's `refit`: scores a hold-out, and then trains again on all the training records."""

from dataclasses import replace

import numpy as np

from datatools.utils.progress import Progress
from trainer.config.recipe import Recipe
from trainer.data.datasets import Samples
from trainer.data.partners import PairedSamples
from trainer.data.switching import SwitchedSamples
from trainer.engines import Engine
from trainer.engines.collective import WorkerGroup
from trainer.engines.features.table import FeatureSamples
from trainer.experiments.frozen_features import get_labelled_images
from trainer.runs.checkpoints import INITIAL_CHECKPOINT, Checkpoint
from trainer.runs.record import Run
from trainer.tasks.base import Task
from trainer.training.callbacks.base import LoopControl
from trainer.training.callbacks.progress import ProgressBar
from trainer.training.distributed import run_distributed_loop
from trainer.training.session import save_hold_out_result


def add_refit(task: Task, recipe: Recipe) -> Task:
    """Return a task on all training records, with `task` as its `hold_out_task`.

    A task that holds no records out is returned unchanged. One with a fallback is validated in
    the middle of its run, so it adds the held-out records there and does not start again.
    """
    source = get_labelled_images(task.samples)
    if len(source) == len(source.records):
        return task
    source = replace(source, record_indices=np.arange(len(source.records)))
    samples: Samples = source
    if isinstance(task.samples, FeatureSamples | PairedSamples):
        samples = replace(task.samples, samples=source)
    validation, *other_evaluations = task.evaluations
    if task.fallback:
        switch_position = task.fallback.step * task.batch_size * task.accumulate
        samples = SwitchedSamples(task.samples, samples, switch_position)
        return replace(task, samples=samples, evaluations=tuple(other_evaluations))
    steps_per_epoch = len(samples) / (task.batch_size * task.accumulate)
    return replace(
        task,
        samples=samples,
        evaluations=tuple(other_evaluations),
        steps=recipe.get_step_count(steps_per_epoch),
        checkpoint_every=recipe.get_checkpoint_interval(steps_per_epoch),
        hold_out_task=replace(
            task, evaluations=(replace(validation, interval=None),), checkpoint_every=None
        ),
    )


def score_hold_out(
    workers: WorkerGroup, task: Task, engine: Engine, control: LoopControl, run: Run
) -> Run:
    """Train any `task.hold_out_task` that `run` has not scored, and then reset `engine`.

    Every worker must call it, before the training of `task`.

    Returns:
        `run`, which the chief has saved with the validation metrics unless it was interrupted.
    """
    if task.hold_out_task is None or "val" in run.metrics:
        return run
    initial_state = engine.get_state()
    engine.set_task(task.hold_out_task)
    with Progress("hold-out step", task.hold_out_task.steps, "step") as progress:
        event = run_distributed_loop(
            workers,
            task.hold_out_task,
            engine,
            [ProgressBar(progress)],
            control,
            INITIAL_CHECKPOINT,
        )
    engine.set_task(task)
    engine.restore_state(initial_state)
    if event.status == "interrupted":
        control.stop.set()  # The workers' loop has consumed the flag.
    if event.status == "finished" and event.state and not workers.index:
        checkpoint = Checkpoint(event.step, event.train_seconds, event.state)
        run = save_hold_out_result(run, checkpoint, event.evaluation_results["val"])
    return run
