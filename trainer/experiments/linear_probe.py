"""Applies the `LinearProbe` initializer, which trains a model's last layer on the engine."""

import math
from contextlib import closing
from dataclasses import replace

import keras
import numpy as np
from keras import layers

from trainer.data.datasets import Arrays
from trainer.data.samplers import Indices, Shuffled
from trainer.engines import startup
from trainer.engines.config import select_engine_config
from trainer.engines.features.extractor import FeatureExtractor
from trainer.engines.features.table import FeatureSamples, FeatureTable, InputReader
from trainer.engines.features.views import ViewReader
from trainer.engines.runtime import Runtime
from trainer.errors import RecipeError
from trainer.experiments.frozen_features import get_labelled_images, get_pipeline, remove_transforms
from trainer.models import dtype_policies
from trainer.models.frozen_prefix import split_last_layer
from trainer.models.initializers import LinearProbe
from trainer.optim.optimizers import Adam
from trainer.optim.schedules import Cosine
from trainer.tasks.base import Fallback, Objective, Task
from trainer.training.callbacks.base import LoopControl
from trainer.training.loop import run_training_loop

# As in the recipe `linear_probe`, so that both give the same head.
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 128, 512
_MIN_STEPS = 200
_FALLBACK_L2_SUM = 5


def apply_linear_probe(task: Task, probe: LinearProbe, runtime: Runtime, *, refit: bool) -> Task:
    """Call `fit_linear_probe`, and with `probe.compare_at` fit the task's fallback too.

    Args:
        task: A task that may hold records out. Without a validation split it gets no fallback.
        probe: The initializer.
        runtime: The started runtime.
        refit: Whether the fallback's final head is trained on the held-out records too.

    Raises:
        RecipeError: The training diverged, or the optimizer averages the weights.
    """
    validation = next((item for item in task.evaluations if item.name == "val"), None)
    if probe.compare_at is None or validation is None:
        fit_linear_probe(task, probe, runtime)
        return task
    if getattr(task.optimizer, "use_ema", False):
        raise RecipeError(
            f"LinearProbe's compare_at={probe.compare_at:g} cannot be combined with an optimizer "
            "that has use_ema=True, which replaces the final weights. Set compare_at=None."
        )
    head_trainer, source = _HeadTrainer(task, probe, runtime), get_labelled_images(task.samples)
    # Smoothed labels give a better start for fine-tuning, and a worse probe.
    objective = replace(task.objective, label_smoothing=0.0)  # type: ignore[type-var]
    fallback_l2 = _FALLBACK_L2_SUM / len(source.records)
    head_trainer.train_last_layer(objective, source.record_indices, fallback_l2)
    validated_state = _read_state(task, task.get_trained_model(task.model))
    if refit and len(source) < len(source.records):
        head_trainer.train_last_layer(objective, np.arange(len(source.records)), fallback_l2)
    final_state = _read_state(task, head_trainer.last_layer)
    head_trainer.train_last_layer(task.objective, source.record_indices, probe.l2)
    step_count = max(task.steps, 2)
    step = min(max(1, round(probe.compare_at * step_count)), step_count - 1)
    fallback = Fallback(step, validation, validated_state, final_state)
    pause_intervals = (*task.pause_intervals, fallback.step)
    return replace(task, steps=step_count, fallback=fallback, pause_intervals=pause_intervals)


def fit_linear_probe(task: Task, probe: LinearProbe, runtime: Runtime) -> None:
    """Train the last layer of `task.model` alone, with the task's loss and training records.

    Raises:
        RecipeError: The training diverged.
    """
    record_indices = get_labelled_images(task.samples).record_indices
    _HeadTrainer(task, probe, runtime).train_last_layer(task.objective, record_indices, probe.l2)


def _read_state(task: Task, layer: keras.Layer) -> Arrays:
    """Return the weights of a part of `task.model`, by their keys in a checkpoint."""
    keys = {id(weight): f"model/{index}" for index, weight in enumerate(task.model.weights)}
    return {keys[id(weight)]: weight.numpy() for weight in layer.weights}


class _HeadTrainer:
    """Trains a task's last layer on its inputs for the unaugmented view of each record."""

    def __init__(self, task: Task, probe: LinearProbe, runtime: Runtime) -> None:
        self._task, self._probe, self._runtime = task, probe, runtime
        self._source = get_labelled_images(task.samples)
        body, self.last_layer = split_last_layer(task.get_trained_model(task.model))
        read_inputs: InputReader
        if isinstance(task.samples, FeatureSamples):
            task.samples.precompute("train features")
            read_inputs = task.samples.table.read_features
        else:
            read_inputs = ViewReader(self._source.records, get_pipeline(task.objective))
        self._extractor = FeatureExtractor(body, runtime)
        self._table = FeatureTable(self._extractor, read_inputs, len(self._source.records))

    def train_last_layer(self, objective: Objective, record_indices: Indices, l2: float) -> None:
        """Train a new head on standardized features, and fold it into `last_layer`."""
        source = replace(self._source, sampler=Shuffled(), record_indices=record_indices)
        samples = FeatureSamples(source, self._table)
        samples.precompute("probe features")
        with dtype_policies.scope_policy("float32"):
            scaler = layers.BatchNormalization(momentum=0.9, center=False, scale=False)
            dense = layers.Dense(
                self.last_layer.units,
                self.last_layer.activation,
                kernel_initializer="zeros",
                kernel_regularizer=keras.regularizers.L2(l2),
            )
            head = keras.Sequential([keras.Input(self._extractor.output_shape), scaler, dense])
        task = self._create_head_task(head, objective, samples)
        config = select_engine_config(task, self._runtime, "float32")
        with closing(startup.get_engine_module().Engine(task, config)) as engine:
            status = run_training_loop(task, engine, [], LoopControl()).status
        if status == "diverged":
            raise RecipeError("LinearProbe's loss is not finite. Check the recipe's loss and data.")
        (mean, variance), (kernel, bias) = scaler.get_weights(), dense.get_weights()
        kernel = kernel / np.sqrt(variance + scaler.epsilon)[:, None]
        # A matrix product's rounding would depend on the number of cores.
        offsets = (mean[:, None] * kernel).sum(axis=0, dtype=np.float64)
        self.last_layer.set_weights([kernel, bias - offsets])

    def _create_head_task(
        self, head: keras.Model, objective: Objective, samples: FeatureSamples
    ) -> Task:
        record_count, replica_count = len(self._source.records), self._runtime.total_replicas
        batch_size = min(_MAX_BATCH_SIZE, record_count, max(_MIN_BATCH_SIZE, record_count // 20))
        batch_size = math.ceil(batch_size / replica_count) * replica_count
        epoch_steps = self._probe.epochs * len(samples) / batch_size
        return replace(
            self._task,
            model=head,
            rebuild_model=None,
            get_trained_model=lambda model: model,
            prefix_runtime=self._extractor.runtime_name,
            objective=remove_transforms(objective),
            samples=samples,
            evaluations=(),
            interim_evaluation=None,
            optimizer=Adam(),
            schedule=Cosine(self._probe.learning_rate),
            batch_size=batch_size,
            accumulate=1,
            steps=math.ceil(max(_MIN_STEPS * len(samples) / record_count, epoch_steps)),
            checkpoint_every=None,
            pause_intervals=(),
        )
