"""The training step of both engines, in `keras.ops`, and its NumPy inputs."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import keras
import numpy as np
from keras import ops

from trainer.compat.keras import (
    list_direct_non_trainable_weights,
    list_seed_states,
    swap_global_seed_generator,
)
from trainer.data import rng
from trainer.data.datasets import Arrays, DeviceCacheable
from trainer.data.partners import PARTNER_PREFIX
from trainer.data.samplers import Indices
from trainer.data.transforms import Tensor
from trainer.models import graph
from trainer.optim.loss_scale import LossScale
from trainer.tasks.base import Task, Tensors

GradientFunction = Callable[
    [Callable[[], tuple[Tensor, Tensors]], list[keras.Variable]], tuple[Tensors, list[Tensor]]
]
"""Takes a function that returns (loss, outputs), and variables. Returns (outputs, gradients)."""

traced_replica_index = ContextVar("traced_replica_index", default=0)


@dataclass(frozen=True, kw_only=True)
class TrainStep:
    """A step is `compute_updates` on each replica, then `apply_updates` on each with their mean."""

    task: Task
    model: keras.Model  # the task's model, or its mixed-precision copy
    optimized_model: keras.Model  # `model` after the engine's rewrites, with the same variables
    optimizer: keras.Optimizer
    compute_gradients: GradientFunction
    replica_count: int = 1  # on all workers
    loss_scale: LossScale | None = None
    uses_device_cache: bool = False  # whether batches hold row indices into the cache
    _global_seed_generator: keras.random.SeedGenerator = field(  # for calls with no seed
        default_factory=lambda: keras.random.SeedGenerator(0)
    )

    @cached_property
    def checkpoint_variables(self) -> dict[str, keras.Variable]:
        """The variables that a checkpoint stores, by key."""
        groups = {
            "model": self.model.weights,
            "optimizer": self.optimizer.variables,
            "scale": self.loss_scale.variables if self.loss_scale else [],
        }
        return {
            f"{prefix}/{index}": variable
            for prefix, variables in groups.items()
            for index, variable in enumerate(variables)
        }

    @cached_property
    def variables(self) -> list[keras.Variable]:
        """Every variable that a step reads or assigns."""
        variables = (*self.checkpoint_variables.values(), *self.model.variables, *self._seed_states)
        return list({id(variable): variable for variable in variables}.values())

    @cached_property
    def per_sample_random_layers(self) -> list[keras.Layer]:
        return graph.find_random_layers(self.model)

    @cached_property
    def _seed_states(self) -> list[keras.Variable]:
        """The state of the global seed generator, then that of each random layer."""
        return [self._global_seed_generator.state, *list_seed_states(self.model)]

    @cached_property
    def _shared_statistics(self) -> list[keras.Variable]:
        """Variables that a forward pass may assign and replicas must average: moving means etc."""
        if self.replica_count == 1:
            return []
        variables = {
            id(variable): variable
            for layer in graph.list_all_layers(self.model)
            if layer.trainable
            for variable in list_direct_non_trainable_weights(layer)
        }
        return [variable for variable in variables.values() if variable.dtype.startswith("float")]

    def read_checkpoint_state(self) -> Arrays:
        """Return the current values of `checkpoint_variables`."""
        return {name: variable.numpy() for name, variable in self.checkpoint_variables.items()}

    def read_inputs(self, steps: Indices, replica_index: int = 0) -> dict[str, Any]:
        """Read one replica's inputs for `steps`. It has no state, so any thread may call it.

        Returns:
            `batches`, with arrays of shape (step, microbatch, sample, ...); `seeds`, of shape
            (step, microbatch, generator, 2); and with a schedule `rate`, of shape (step,).
        """
        task, shard_size = self.task, self.task.batch_size // self.replica_count
        batch_indices = steps[:, None] * task.accumulate + np.arange(task.accumulate)
        shard_offsets = replica_index * shard_size + np.arange(shard_size)
        positions = batch_indices[..., None] * task.batch_size + shard_offsets
        if self.uses_device_cache and isinstance(task.samples, DeviceCacheable):
            batches = task.samples.read_indexed_samples(positions)
        else:
            batches = task.samples.read_samples(positions)
        inputs = {"batches": batches, "seeds": self._derive_seeds(batch_indices, replica_index)}
        if task.schedule:
            last_step = task.steps - 1
            rates = [task.schedule(min(step, last_step), task.steps) for step in steps.tolist()]
            inputs["rate"] = np.array(rates, np.float32)
        return inputs

    def _derive_seeds(self, batch_indices: Indices, replica_index: int) -> Any:
        generator_indices = np.arange(len(self._seed_states))[:, None]
        counters = batch_indices[..., None, None], generator_indices, (0, 1)
        seeds = rng.generate_bits(self.task.seed, "layers", *counters)
        if replica_index:
            # These layers have the same seed on all replicas, and each replica keeps its own rows.
            layers = self.per_sample_random_layers
            shared_ids = {id(state) for layer in layers for state in layer.variables}
            is_per_replica = [id(state) not in shared_ids for state in self._seed_states]
            seeds[..., is_per_replica, :] = rng.splitmix64(
                seeds[..., is_per_replica, :], replica_index
            )
        return (seeds >> np.uint64(34)).astype(np.int32)

    def compute_updates(
        self, inputs: dict[str, Any], device_cache: Tensors, replica_index: int = 0
    ) -> dict[str, Any]:
        """Run the forward and backward passes of one step on one replica.

        Args:
            inputs: One step's slice of the result of `read_inputs`.
            device_cache: The cached arrays that the batches index, if `uses_device_cache`.
            replica_index: The index of this replica among those of all workers.

        Returns:
            `values` to log, `gradients`, and the `changes` to the shared statistics.
        """
        # Both are thread-local, and each replica is traced in its own thread.
        traced_replica_index.set(replica_index)
        swap_global_seed_generator(self._global_seed_generator)
        initial_statistics = [ops.copy(variable.value) for variable in self._shared_statistics]
        results = [
            self.compute_gradients(
                partial(self._compute_loss, inputs, device_cache, microbatch_index),
                self.model.trainable_variables,
            )
            for microbatch_index in range(self.task.accumulate)
        ]
        loss, gradients = keras.tree.map_structure(
            _average_tensors, *((values["loss"], gradients) for values, gradients in results)
        )
        changes = []
        for variable, initial_value in zip(
            self._shared_statistics, initial_statistics, strict=True
        ):
            changes.append(variable - initial_value)
            variable.assign(initial_value)
        values = results[-1][0] | {"loss": loss}
        return {"values": values, "gradients": gradients, "changes": changes}

    def apply_updates(self, inputs: dict[str, Any], updates: dict[str, Any]) -> Tensors:
        """Apply the replicas' mean of `compute_updates`, and return the values to log."""
        for variable, change in zip(self._shared_statistics, updates["changes"], strict=True):
            variable.assign_add(change)
        if "rate" in inputs:
            self.optimizer.learning_rate = inputs["rate"]
        learning_rate = ops.convert_to_tensor(self.optimizer.learning_rate, "float32") * 1
        trainable_variables = self.model.trainable_variables
        apply_gradients = partial(self.optimizer.apply, trainable_variables=trainable_variables)
        if self.loss_scale:
            updated_variables = [*trainable_variables, *self.optimizer.variables]
            self.loss_scale.apply_scaled_gradients(
                apply_gradients, updates["gradients"], updated_variables
            )
        else:
            apply_gradients(updates["gradients"])
        return {**updates["values"], "rate": learning_rate}

    def _compute_loss(
        self, inputs: dict[str, Any], device_cache: Tensors, microbatch_index: int
    ) -> tuple[Tensor, Tensors]:
        """Return the scaled loss to differentiate, and the unscaled values to log."""
        # Keras does not save these states, so they are derived from the position in the run.
        for index, state in enumerate(self._seed_states):
            state.assign(ops.cast(inputs["seeds"][microbatch_index, index], state.dtype))
        batch = {name: values[microbatch_index] for name, values in inputs["batches"].items()}
        for name, indices in batch.items():
            if (rows := device_cache.get(name.removeprefix(PARTNER_PREFIX))) is not None:
                batch[name] = ops.take(rows, indices, 0)
        outputs = self.task.objective(self.optimized_model, batch, True)
        values = {name: ops.mean(outputs[name], 0) for name in ("loss", *self.task.logged_shapes)}
        for penalty in self.optimized_model.losses:
            values["loss"] += ops.sum(ops.cast(penalty, "float32"))
        loss = self.optimizer.scale_loss(values["loss"])
        return loss * self.loss_scale.factor if self.loss_scale else loss, values


def _average_tensors(first: Tensor, *others: Tensor) -> Tensor:
    return sum(others, first) / (1 + len(others)) if others else first
