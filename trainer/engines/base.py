"""The base class of both engines: input blocks, evaluation and checkpoint state."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from trainer.data.datasets import Arrays, DeviceCacheable, get_sample_byte_count
from trainer.data.transforms import Tensor
from trainer.engines import call_overrides
from trainer.engines.collective import WorkerGroup
from trainer.engines.inference import InferenceRunner
from trainer.engines.train_step import TrainStep
from trainer.errors import RunError
from trainer.models import graph
from trainer.models.resizing import scale_model_input
from trainer.optim.loss_scale import LossScale
from trainer.optim.optimizers import create_optimizer
from trainer.runs.schema import EngineConfig
from trainer.tasks.base import Evaluation, Task, Tensors

# The input size of one compiled call, as a proxy for its duration: long enough to amortize Python's
# overhead, and short enough to respond to Ctrl-C. Results do not depend on it.
_BLOCK_BYTES = {"cpu": 2 << 20, "gpu": 32 << 20}


class BlockEngine(ABC):
    """Implements `Engine`. A block holds the inputs of many steps, for each local replica."""

    def __init__(
        self,
        task: Task,
        config: EngineConfig,
        worker_group: WorkerGroup,
        runner: InferenceRunner,
        optimizer: keras.Optimizer,
    ) -> None:
        self._task, self._worker_group, self._runner = task, worker_group, runner
        self._training_model = _build_training_model(task, config.precision)
        self._evaluation_model = task.model  # is retained when `reset_for_task` replaces the task
        optimizer.build(self._training_model.trainable_variables)
        trained_model = task.get_trained_model(self._training_model)
        self._optimized_models = {
            scale: runner.optimize_model(scale_model_input(trained_model, scale))
            for scale in dict.fromkeys(task.image_scales)
        }
        self._input_scale = task.image_scales[0]
        self._compiled_steps: dict[float, Any] = {}  # by input scale
        self._train_step = TrainStep(
            task=task,
            model=self._training_model,
            optimized_model=self._optimized_models[self._input_scale],
            optimizer=optimizer,
            compute_gradients=self._compute_gradients,
            replica_count=config.replicas * worker_group.size,
            loss_scale=LossScale() if config.precision == "float16" else None,
            uses_device_cache=config.resident and isinstance(task.samples, DeviceCacheable),
        )
        first_replica = worker_group.index * config.replicas
        self._replica_indices = range(first_replica, first_replica + config.replicas)
        self._rewrites = config.rewrites
        self._call_overrides = call_overrides.find_step_overrides(self._train_step, self._rewrites)
        self._log_shapes = {"loss": (), "rate": (), **task.logged_shapes}
        step_bytes = get_sample_byte_count(task.samples) * task.batch_size * task.accumulate
        step_bytes += 4 * sum(map(math.prod, task.logged_shapes.values()))
        self._steps_per_block = min(task.steps, max(1, _BLOCK_BYTES[config.device] // step_bytes))
        self._block_iterator: Iterator[Any] | None = None
        self._block: Any = None
        self._block_index = -1

    @abstractmethod
    def _compute_gradients(
        self, compute_loss: Callable[[], tuple[Tensor, Tensors]], variables: list[keras.Variable]
    ) -> tuple[Tensors, list[Tensor]]:
        """Implements `GradientFunction`."""

    @abstractmethod
    def _compile_steps(self) -> Any:
        """Return the function for `_run_block`, which traces the current step at its first call."""

    @abstractmethod
    def _run_block(self, compiled_steps: Any, block: Any, start: int, stop: int) -> Tensors:
        """Run steps `start` to `stop` of `block`. The log has a row for every step of the block."""

    @abstractmethod
    def _translate_errors(self) -> AbstractContextManager[None]:
        """Within the block, raise RunError for a failure of a device or of another worker."""

    def _synchronize_variables(self) -> None:  # noqa: B027
        """Update the Keras variables, if the engine keeps their values elsewhere."""

    def _move_to_devices(self, values_by_replica: Any) -> Any:
        return values_by_replica

    def train(self, step: int, stop_step: int) -> Arrays:
        block_index, start = divmod(step, self._steps_per_block)
        scale, scale_stop_step = self._task.get_image_scale(step)
        if scale != self._input_scale:
            self._set_input_scale(scale)
        stop = min(self._steps_per_block, start + min(stop_step, scale_stop_step) - step)
        with self._translate_errors(), call_overrides.override_calls(self._call_overrides):
            if scale not in self._compiled_steps:
                self._compiled_steps[scale] = self._compile_steps()
            block = self._fetch_block(block_index)
            log = self._run_block(self._compiled_steps[scale], block, start, stop)
            return {name: np.asarray(rows)[start:stop] for name, rows in log.items()}

    def evaluate(self, evaluation: Evaluation, step: int) -> Iterator[Arrays]:
        self._update_float32_models()
        if evaluation.model is self._task.model:
            evaluation = replace(evaluation, model=self._evaluation_model)
        with self._translate_errors():
            yield from self._runner.evaluate(evaluation, step, self._worker_group)

    def finalize_weights(self) -> None:
        self._synchronize_variables()
        variables = self._training_model.trainable_variables
        self._train_step.optimizer.finalize_variable_values(variables)

    def get_state(self) -> Arrays:
        self._update_float32_models()
        return self._train_step.read_checkpoint_state()

    def restore_state(self, state: Arrays) -> None:
        self._synchronize_variables()
        variables = self._train_step.checkpoint_variables
        expected_shapes = {name: tuple(variable.shape) for name, variable in variables.items()}
        if expected_shapes != {name: array.shape for name, array in state.items()}:
            raise RunError("the checkpoint does not fit the recipe's model and optimizer")
        for name, variable in variables.items():
            variable.assign(state[name])
        self._update_float32_models()
        _refresh_weight_copies(self._task, self._training_model, self._task.model)

    def set_task(self, task: Task) -> None:
        self._synchronize_variables()
        self._task, self._train_step = task, replace(self._train_step, task=task)
        self._block_iterator, self._block, self._block_index = None, None, -1

    def reset_for_task(self, task: Task) -> None:
        self.set_task(task)
        optimizer = create_optimizer(task.optimizer, {})
        optimizer.build(task.model.trainable_variables)
        loss_scale = self._train_step.loss_scale and LossScale()
        initial_step = replace(
            self._train_step, model=task.model, optimizer=optimizer, loss_scale=loss_scale
        )
        for name, variable in self._train_step.checkpoint_variables.items():
            _copy_variable(initial_step.checkpoint_variables[name], variable)
        self._update_float32_models()
        _refresh_weight_copies(task, self._training_model, task.model)

    def close(self) -> None:
        self._synchronize_variables()
        self._block_iterator = None  # stops its threads, which must not outlive the interpreter

    def _set_input_scale(self, scale: float) -> None:
        self._input_scale = scale
        self._train_step = replace(self._train_step, optimized_model=self._optimized_models[scale])
        self._call_overrides = call_overrides.find_step_overrides(self._train_step, self._rewrites)

    def _load_device_cache(self) -> Tensors:
        """Copy the training images to the device, if they are cached there."""
        samples = self._task.samples
        if not (self._train_step.uses_device_cache and isinstance(samples, DeviceCacheable)):
            return {}
        chunks = [
            keras.tree.map_structure(ops.convert_to_tensor, chunk)
            for chunk in samples.read_cache_chunks()
        ]
        cache: Tensors = keras.tree.map_structure(lambda *rows: ops.concatenate(rows), *chunks)
        return cache

    def _fetch_block(self, block_index: int) -> Any:
        """Return a block on its devices. Prefetching restarts unless access is sequential."""
        if block_index != self._block_index:
            if self._block_iterator is None or block_index != self._block_index + 1:
                block_count = math.ceil(self._task.steps / self._steps_per_block)
                self._block_iterator = self._runner.prefetch_items(
                    self._read_block, block_index, block_count
                )
            self._block = self._move_to_devices(next(self._block_iterator))
            self._block_index = block_index
        return self._block

    def _read_block(self, block_index: int) -> tuple[dict[str, Any], ...]:
        steps = block_index * self._steps_per_block + np.arange(self._steps_per_block)
        return tuple(self._train_step.read_inputs(steps, index) for index in self._replica_indices)

    def _create_empty_log(self) -> Tensors:
        shapes = self._log_shapes.items()
        return {name: ops.zeros((self._steps_per_block, *shape)) for name, shape in shapes}

    def _replace_log_row(self, log: Tensors, row_index: Tensor, values: Tensors) -> Tensors:
        mask = ops.equal(ops.arange(self._steps_per_block), row_index)
        return {
            name: ops.where(ops.reshape(mask, [-1] + [1] * len(shape)), values[name], log[name])
            for name, shape in self._log_shapes.items()
        }

    def _create_out_of_memory_error(self) -> RunError:
        batch_size = self._task.batch_size * self._task.images_per_sample
        if self._task.is_caffe_net:
            return RunError(
                f"out of memory with a batch size of {batch_size}. Halve the data layer's "
                "batch_size and double iter_size, for the same step in less memory."
            )
        return RunError(
            f"out of memory with a batch size of {batch_size}. Start a new run with a smaller one: "
            f"--set batch_size={max(batch_size // 2, 1)} "
            f"--set accumulate={2 * self._task.accumulate} keeps the number of samples per step."
        )

    def _update_float32_models(self) -> None:
        """Copy the trained weights into the task's model and the evaluation model."""
        self._synchronize_variables()
        for model in {self._task.model, self._evaluation_model} - {self._training_model}:
            for target, source in zip(model.weights, self._training_model.weights, strict=True):
                _copy_variable(source, target)


def _copy_variable(source: keras.Variable, target: keras.Variable) -> None:
    if target is not source:  # the trials of a sweep share a frozen backbone
        target.assign(source.value)


def _build_training_model(task: Task, precision: str) -> keras.Model:
    """Return the task's model, or for 16-bit `precision` a mixed-precision copy of it."""
    if precision == "float32" or task.rebuild_model is None:
        return task.model
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(f"mixed_{precision}")
    try:
        model = task.rebuild_model()
    finally:
        keras.config.set_dtype_policy(previous_policy)
    model.set_weights(task.model.get_weights())
    _refresh_weight_copies(task, model)
    return model


def _refresh_weight_copies(task: Task, *models: keras.Model) -> None:
    if task.output_activation:  # runs before format 3 trained with the initial copies
        for model in models:
            graph.refresh_weight_copies(model)
