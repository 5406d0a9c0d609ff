"""Predicts each record's class with a model that did not train on it.

All folds share one model, one compiled engine and one table of cached features.
"""

import math
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from datatools.storage.dataset import Dataset
from datatools.utils.progress import Progress
from trainer.config import loader
from trainer.config.overrides import apply_overrides
from trainer.config.recipe import Recipe
from trainer.config.run_config import RunConfig
from trainer.data.datasets import Arrays, LabelledImages, Samples
from trainer.data.folds import NO_FOLD, assign_folds
from trainer.data.partners import PairedSamples
from trainer.data.samplers import Indices
from trainer.engines import Engine
from trainer.engines.features.table import FeatureSamples
from trainer.engines.runtime import Runtime
from trainer.errors import DivergedError, Interrupted, RecipeError
from trainer.experiments.frozen_features import get_labelled_images, precompute_features
from trainer.experiments.linear_probe import fit_linear_probe
from trainer.experiments.provenance import create_run_record
from trainer.experiments.run_data import open_run_dataset
from trainer.experiments.runner import create_engine
from trainer.experiments.task_builder import PreparedRun, prepare_run
from trainer.models import dtype_policies
from trainer.models.initializers import LinearProbe
from trainer.tasks.base import Evaluation, Task
from trainer.tasks.objective import SupervisedObjective
from trainer.training.callbacks.base import Callback, LoopControl, TrainingEvent
from trainer.training.callbacks.progress import ProgressBar
from trainer.training.loop import run_training_loop
from trainer.utils import signals

# Every training record is in a fold, and held-out records select nothing about their own model.
_FOLD_OVERRIDES = {
    "validation": 0.0,
    "folds": None,
    "refit": False,
    "keep_best": False,
    "patience": None,
    "eval_test": True,
    "test_flips": False,  # These two cannot use cached features.
    "test_shifts": False,
}
# A net fits the correct labels first and memorizes the wrong ones later, so its predictions are
# averaged over up to this many evenly spaced steps.
_SNAPSHOT_COUNT = 8


def predict_held_out(
    runtime: Runtime, config: RunConfig, fold_count: int
) -> tuple[Dataset, dict[str, NDArray[np.int32]], dict[str, NDArray[np.float32]]]:
    """Train the recipe once for each fold of the training split, and predict every split.

    A val or test record is predicted by the model that held out its duplicates, if it has any.

    Returns:
        The data set, and by split the N labels and the N, K class probabilities.

    Raises:
        RecipeError: The recipe is invalid, or its data has no classes or too few records.
        DivergedError: A fold's loss or weights became non-finite.
        Interrupted: Ctrl-C or SIGTERM stopped the training.
    """
    config = replace(config, overrides=config.overrides | _FOLD_OVERRIDES)
    prepared, dataset = _prepare_classifier(config, runtime)
    task, recipe, control = prepared.task, prepared.recipe, LoopControl()
    assert isinstance(recipe, Recipe)
    sources = {"train": task.samples} | {item.name: item.samples for item in task.evaluations}
    labels = {split: get_labelled_images(item).records.labels for split, item in sources.items()}
    folds = {
        split: np.where(indices == NO_FOLD, np.arange(len(indices)) % fold_count, indices)
        for split, indices in assign_folds(dataset, labels["train"], fold_count).items()
    }
    class_count = len(dataset.manifest.classes)
    probabilities = {
        split: np.zeros((len(labels[split]), class_count), np.float32) for split in labels
    }
    with (
        signals.handle_signals(dict.fromkeys(signals.STOP_SIGNALS, control.stop.set)),
        closing(create_engine(task, create_run_record(config, prepared, runtime))) as engine,
    ):
        precompute_features(task, control.stop)
        initial_state = engine.get_state()
        for fold in range(fold_count):
            fold_task = _create_fold_task(task, recipe, np.flatnonzero(folds["train"] != fold))
            engine.set_task(fold_task)
            engine.restore_state(initial_state)
            for initializer in recipe.initializers:
                if isinstance(initializer, LinearProbe):  # `prepare_run` fitted it to all folds
                    fit_linear_probe(fold_task, initializer, runtime)
                    engine.reset_for_task(fold_task)
            held_out = {split: np.flatnonzero(folds[split] == fold) for split in labels}
            averager = _PredictionAverager(engine, fold_task, sources, held_out, probabilities)
            _train_fold(f"fold {fold + 1} of {fold_count}", fold_task, engine, averager, control)
    return dataset, labels, probabilities


def _prepare_classifier(config: RunConfig, runtime: Runtime) -> tuple[PreparedRun, Dataset]:
    """Call `prepare_run`, but first refuse other targets, since it may compute every feature."""
    file, recipe = config.recipe_file, config.recipe
    with (
        dtype_policies.scope_policy(config.global_policy),
        loader.track_local_imports(file) if file and not recipe else nullcontext(),
    ):
        if recipe is None:
            assert file is not None
            recipe = loader.execute_recipe_file(file)
        dataset = open_run_dataset(apply_overrides(recipe, config.overrides), config)
        if not (target := dataset.manifest.target).is_class:
            raise RecipeError(
                f"label-errors needs one class for each image, but {dataset.manifest.name} has a "
                f"{target.type} target. Use a data set of classes."
            )
        config = replace(config, recipe=recipe, data_location=dataset.location)
        return prepare_run(config, runtime), dataset


def _create_fold_task(task: Task, recipe: Recipe, record_indices: Indices) -> Task:
    """Return a task that trains on `record_indices`, and pauses for each snapshot."""
    images = replace(get_labelled_images(task.samples), record_indices=record_indices)
    samples: Samples = images
    if isinstance(task.samples, FeatureSamples | PairedSamples):
        samples = replace(task.samples, samples=images)
    step_count = recipe.get_step_count(len(samples) / (task.batch_size * task.accumulate))
    return replace(
        task,
        samples=samples,
        evaluations=(),
        interim_evaluation=None,
        steps=step_count,
        checkpoint_every=None,
        pause_intervals=(math.ceil(step_count / _SNAPSHOT_COUNT),),
    )


def _train_fold(
    title: str, task: Task, engine: Engine, callback: Callback, control: LoopControl
) -> None:
    with Progress(title, task.steps, "step") as progress:
        event = run_training_loop(task, engine, [ProgressBar(progress), callback], control)
    if event.status == "interrupted":
        raise Interrupted(f"stopped in {title}; nothing was written")
    if event.status == "diverged":
        raise DivergedError(
            f"{title} diverged: its loss or weights were not finite after step {event.step:,}. "
            "Use a lower learning rate."
        )


@dataclass(frozen=True)
class _HeldOutSamples:
    """Hides `DeviceCacheable`: all folds share an evaluation's name, by which a GPU caches."""

    samples: Samples

    def __len__(self) -> int:
        return len(self.samples)

    def read_samples(self, positions: Indices) -> Arrays:
        return self.samples.read_samples(positions)


class _PredictionAverager(Callback):
    """Adds to `probabilities` the mean prediction over a fold's snapshots.

    Args:
        engine: The engine that trains `task`.
        task: The result of `_create_fold_task`.
        sources: The samples of each whole split.
        held_out: The indices of the records to predict, by split.
        probabilities: The N, K array of each split, whose held-out rows are zero.
    """

    def __init__(
        self,
        engine: Engine,
        task: Task,
        sources: dict[str, Samples],
        held_out: dict[str, Indices],
        probabilities: dict[str, NDArray[np.float32]],
    ) -> None:
        self._engine, self._task, self._sources = engine, task, sources
        self._held_out = {split: indices for split, indices in held_out.items() if indices.size}
        self._probabilities = probabilities

    def on_steps_end(self, event: TrainingEvent) -> None:
        (interval,) = self._task.pause_intervals
        is_pause = event.status == "running" and event.step % interval == 0
        if not (is_pause or event.status == "finished"):
            return
        weight = 1 / math.ceil(self._task.steps / interval)
        for split, indices in self._held_out.items():
            probabilities, start = self._probabilities[split], 0
            for outputs in self._engine.evaluate(self._create_evaluation(split), event.step):
                # A model may have more outputs than the data has classes.
                rows = outputs["predictions"][:, : probabilities.shape[1]]
                probabilities[indices[start : start + len(rows)]] += weight * rows
                start += len(rows)

    def _create_evaluation(self, split: str) -> Evaluation:
        task, source = self._task, self._sources[split]
        images = LabelledImages(get_labelled_images(source).records, self._held_out[split])
        samples = (
            FeatureSamples(images, source.table) if isinstance(source, FeatureSamples) else images
        )
        assert isinstance(task.objective, SupervisedObjective)
        objective = replace(task.objective, outputs_predictions=True)
        model = task.get_trained_model(task.model)
        return Evaluation("held_out", model, objective, _HeldOutSamples(samples))
