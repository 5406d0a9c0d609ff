"""Runs the training step under a tf.distribute strategy, with many steps in each call."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from trainer.compat.keras import disable_cross_replica_updates
from trainer.engines.base import BlockEngine
from trainer.engines.collective import SingleWorker, WorkerGroup
from trainer.engines.tensorflow import cluster, replicas
from trainer.engines.tensorflow.inference import InferenceRunner, create_graph_function
from trainer.engines.tensorflow.rewrites.fused_optimizers import FUSED_OPTIMIZERS
from trainer.engines.tensorflow.rewrites.resized_crop import fuse_resized_crop
from trainer.engines.tensorflow.rewrites.rewriter import REWRITES as REWRITES
from trainer.optim.optimizers import create_optimizer
from trainer.runs.schema import EngineConfig
from trainer.tasks.base import Task, Tensors

VERSIONS = {"tensorflow": tf.__version__, "numba": version("numba")}


def get_worker_group() -> WorkerGroup:
    return cluster.get_joined_cluster() or SingleWorker()


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def get_gpu_memory() -> int:
    """Return the smallest GPU's memory in bytes, or 0 if unknown. TensorFlow does not report it."""
    if not has_gpu():
        return 0
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        return min(map(int, subprocess.check_output(query).split())) << 20
    except OSError, ValueError, subprocess.CalledProcessError:
        return 0


class Engine(BlockEngine):
    def __init__(self, task: Task, config: EngineConfig) -> None:
        self._config, task = config, fuse_resized_crop(task, config)
        runner = InferenceRunner(config.xla, config.rewrites, config.tuning)
        fused_optimizers = FUSED_OPTIMIZERS if "updates" in config.rewrites else {}
        optimizer = create_optimizer(task.optimizer, fused_optimizers)
        self._strategy = replicas.get_strategy(config)
        is_replicated = self._strategy.num_replicas_in_sync > 1
        disable_cross_replica_updates(optimizer)
        with self._translate_errors():
            super().__init__(task, config, get_worker_group(), runner, optimizer)
            if is_replicated:
                replicas.mirror_variables(self._train_step.variables, self._strategy)
            device_cache = self._load_device_cache()
            self._device_caches = self._move_to_devices([device_cache] * config.replicas)
        # With one replica, XLA compiles the whole loop. With more, the all-reduce runs outside
        # XLA, so `compute_updates` and `apply_updates` are compiled separately.
        compiles_stages = is_replicated and config.xla
        self._compile_stage = runner.compile if compiles_stages else lambda function: function
        self._all_reduce_mean = replicas.all_reduce_mean if is_replicated else lambda values: values
        self._is_loop_xla = config.xla and not is_replicated

    def _compile_steps(self) -> Any:
        return create_graph_function(self._run_step_loop, use_xla=self._is_loop_xla)

    def set_task(self, task: Task) -> None:
        super().set_task(fuse_resized_crop(task, self._config))

    def _move_to_devices(self, values_by_replica: Any) -> Any:
        devices, tensors_by_replica = self._strategy.extended.worker_devices, []
        for device, values in zip(devices, values_by_replica, strict=True):
            with tf.device(device):
                tensors_by_replica.append(tf.nest.map_structure(tf.identity, values))
        return tensors_by_replica

    def _run_block(self, compiled_steps: Any, block: Any, start: int, stop: int) -> Tensors:
        step_range = np.array([start, stop], np.int32)
        log: Tensors = compiled_steps(block, self._device_caches, step_range)
        return log

    def _run_step_loop(self, block: Any, device_caches: Any, step_range: tf.Tensor) -> Tensors:
        """`step_range` is a (start, stop) tensor, so that one compiled loop serves any range."""
        index_iterator = iter(range(len(block)))
        local_indices = self._strategy.experimental_distribute_values_from_function(
            lambda _: next(index_iterator)
        )

        @tf.autograph.experimental.do_not_convert
        def run_replica_step(local_index: int, step_index: tf.Tensor) -> Tensors:
            inputs = tf.nest.map_structure(lambda rows: rows[step_index], block[local_index])
            compute_updates = partial(
                self._train_step.compute_updates, replica_index=self._replica_indices[local_index]
            )
            updates = self._compile_stage(compute_updates)(inputs, device_caches[local_index])
            updates = self._all_reduce_mean(updates)
            apply_updates = self._compile_stage(partial(self._train_step.apply_updates))
            log_row: Tensors = apply_updates(inputs, updates)
            return log_row

        def run_step(step_index: tf.Tensor, log: Tensors) -> tuple[tf.Tensor, Tensors]:
            log_rows = self._strategy.run(run_replica_step, (local_indices, step_index))
            log_row = self._strategy.experimental_local_results(log_rows)[0]
            return step_index + 1, self._replace_log_row(log, step_index, log_row)

        _, log = tf.while_loop(
            lambda step_index, _: step_index < step_range[1],
            run_step,
            (step_range[0], self._create_empty_log()),
            parallel_iterations=1,
        )
        return dict(log)

    def _compute_gradients(
        self, compute_loss: Callable[[], tuple[tf.Tensor, Tensors]], variables: list[keras.Variable]
    ) -> tuple[Tensors, list[tf.Tensor]]:
        sources = [variable.value for variable in variables]
        # The CPU kernels compute the gradient of all that is watched, even of frozen weights.
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            loss, outputs = compute_loss()
        gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
        return outputs, [tf.convert_to_tensor(gradient) for gradient in gradients]

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            with cluster.detect_worker_failure():
                yield
        except tf.errors.ResourceExhaustedError:
            raise self._create_out_of_memory_error() from None
