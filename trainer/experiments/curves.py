"""Gives a run of any length learning curves. Nothing here changes or selects weights."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from trainer.config.recipe import BaseRecipe, Recipe
from trainer.data import rng
from trainer.data.datasets import Arrays, Samples
from trainer.data.samplers import Indices
from trainer.tasks.base import Task
from trainer.tasks.objective import SupervisedObjective

_MAX_LOG_INTERVAL = 100
_MIN_LOG_ROWS = 100
_DEFAULT_INTERIM_EVALS = 10
_MIN_CURVE_POINTS = 5  # with this many full evaluations, a run needs no interim ones
# Interim samples for each training sample, which costs about three times as much.
_COST_RATIO = 0.1
_MAX_COST_RATIO = 0.5  # for runs so short that the subset would be below its minimum size
_MIN_SUBSET_SIZE = 128


@dataclass(frozen=True)
class _Subset:
    """The samples at some positions of `samples`."""

    samples: Samples
    positions: Indices

    def __len__(self) -> int:
        return len(self.positions)

    def read_samples(self, positions: Indices) -> Arrays:
        return self.samples.read_samples(self.positions[positions % len(self)])


def get_log_interval(recipe: BaseRecipe, step_count: int) -> int:
    """Return `log_every`, or by default the largest round interval that gives 100 rows."""
    intervals = (1, 2, 5, 10, 20, 50, _MAX_LOG_INTERVAL)
    return recipe.log_every or max(
        (interval for interval in intervals if interval * _MIN_LOG_ROWS <= step_count), default=1
    )


def add_training_accuracy(task: Task) -> Task:
    """Log each step's accuracy on its batch, if every training sample has one class."""
    objective = task.objective
    assert isinstance(objective, SupervisedObjective)
    if not objective.head.target.is_class or objective.pipeline.mixes_targets:
        return task
    return replace(task, logged_shapes=task.logged_shapes | {"accuracy": ()})


def add_interim_evaluation(task: Task, recipe: Recipe, overridden_keys: Collection[str]) -> Task:
    """Add the recipe's `interim_evals`, on a subset of the periodically evaluated split.

    Args:
        task: The task of `recipe`.
        recipe: The recipe, after the user's overrides.
        overridden_keys: The keys that the user set.
    """
    evaluation = next((item for item in task.evaluations if item.interval), None)
    if evaluation is None or evaluation.interval is None:
        return task
    training_sample_count = task.steps * task.batch_size * task.accumulate
    min_size = min(_MIN_SUBSET_SIZE, len(evaluation.samples))
    count = recipe.interim_evals
    if count is None:
        is_short = task.steps < _MIN_CURVE_POINTS * evaluation.interval
        is_needed = is_short and _allows_interim_evaluations(recipe, overridden_keys)
        affordable_count = int(_MAX_COST_RATIO * training_sample_count / min_size)
        count = min(_DEFAULT_INTERIM_EVALS, affordable_count) if is_needed else 0
    if not count:
        return task
    size = max(min_size, round(_COST_RATIO * training_sample_count / count))
    order = np.argsort(rng.generate_bits(0, "interim", np.arange(len(evaluation.samples))))
    interim_evaluation = replace(
        evaluation,
        samples=_Subset(evaluation.samples, np.sort(order[:size])),
        interval=math.ceil(task.steps / count),
        runs_at_start=False,
        runs_at_end=False,
    )
    return replace(task, interim_evaluation=interim_evaluation)


def _allows_interim_evaluations(recipe: Recipe, overridden_keys: Collection[str]) -> bool:
    # Where validation selects the model, every logged validation must be one that can select it.
    if recipe.keep_best or recipe.patience:
        return False
    if recipe.log_every or "eval_every" in overridden_keys:  # the user has chosen the log's rows
        return False
    # A recipe's own interval is meant for its own length.
    return recipe.eval_every is None or "steps" in overridden_keys or "epochs" in overridden_keys
