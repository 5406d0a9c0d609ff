"""Compiles the step with JAX. Keras's stateless scope turns its assignments into return values."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

import jax
import keras
import numpy as np

from trainer.compat.jax import is_out_of_memory_error
from trainer.data.transforms import Tensor
from trainer.engines import inference
from trainer.engines.base import BlockEngine
from trainer.engines.collective import SingleWorker, WorkerGroup
from trainer.optim.optimizers import create_optimizer
from trainer.runs.schema import EngineConfig
from trainer.tasks.base import Task, Tensors

VERSIONS = {name: version(name) for name in ("jax", "jaxlib")}
REWRITES = ()  # JAX always uses XLA

Carry = tuple[list[Tensor], Tensors]  # the value of every variable, and the log


def get_worker_group() -> WorkerGroup:
    return SingleWorker()


def has_gpu() -> bool:
    return bool(jax.default_backend() == "gpu")


def get_gpu_memory() -> int:
    """Return the bytes that JAX may allocate on its GPU, or 0 on a CPU."""
    return int((jax.devices()[0].memory_stats() or {}).get("bytes_limit", 0))


class InferenceRunner(inference.InferenceRunner):
    def compile(self, function: Callable[[Any], Any], model: keras.Model) -> Callable[[Any], Any]:
        variables = model.variables

        @jax.jit
        def call_statelessly(values: list[Tensor], inputs: Any) -> Any:
            with keras.StatelessScope(list(zip(variables, values, strict=True))):
                return function(inputs)

        return lambda inputs: call_statelessly(_get_values(variables), inputs)

    def prefetch_items(
        self, read_item: Callable[[int], Any], start: int, stop: int
    ) -> Iterator[Any]:
        with ThreadPoolExecutor(depth := self.prefetch_depth) as pool:
            pending = deque[Future[Any]]()
            for index in range(start, stop):
                pending.append(pool.submit(lambda index: jax.device_put(read_item(index)), index))
                if len(pending) > depth:
                    yield pending.popleft().result()
            yield from map(Future.result, pending)


class Engine(BlockEngine):
    def __init__(self, task: Task, config: EngineConfig) -> None:
        runner = InferenceRunner(config.xla, config.rewrites, config.tuning)
        with self._translate_errors():
            optimizer = create_optimizer(task.optimizer, {})
            super().__init__(task, config, get_worker_group(), runner, optimizer)
            self._device_cache = self._load_device_cache()
        self._variables, self._is_looped = self._train_step.variables, config.looped
        # The state between calls. Each call updates these buffers in place, so the Keras variables
        # get copies, and only when something is about to read them.
        self._carry: Carry | None = None

    def _compile_steps(self) -> Any:
        # JAX caches a trace by its function, so each input scale needs a new one.
        function = partial(self._run_step_loop if self._is_looped else self._run_step)
        return jax.jit(function, donate_argnums=0)

    def _run_block(self, compiled_steps: Any, block: Any, start: int, stop: int) -> Tensors:
        carry, self._carry = self._carry, None  # a call that fails has consumed it
        carry = carry or _copy_buffers((_get_values(self._variables), self._create_empty_log()))
        for step_arguments in [(start, stop)] if self._is_looped else zip(range(start, stop)):
            carry = compiled_steps(carry, block[0], self._device_cache, *step_arguments)
        log: Tensors = jax.tree.map(np.array, jax.device_get(carry[1]))
        self._carry = carry
        return log

    def _synchronize_variables(self) -> None:
        if self._carry:
            for variable, value in zip(self._variables, self._carry[0], strict=True):
                variable.assign(value)
            self._carry = None

    def _run_step_loop(
        self, carry: Carry, block: Any, device_cache: Tensors, start: Tensor, stop: Tensor
    ) -> Any:
        return jax.lax.fori_loop(
            start,
            stop,
            lambda step_index, carry: self._run_step(carry, block, device_cache, step_index),
            carry,
        )

    def _run_step(
        self, carry: Carry, block: Any, device_cache: Tensors, step_index: Tensor
    ) -> Carry:
        variable_values, log = carry
        inputs = jax.tree.map(lambda rows: rows[step_index], block)
        with keras.StatelessScope(list(zip(self._variables, variable_values, strict=True))):
            updates = self._train_step.compute_updates(inputs, device_cache)
            log_row = self._train_step.apply_updates(inputs, updates)
            return _get_values(self._variables), self._replace_log_row(log, step_index, log_row)

    def _compute_gradients(
        self, compute_loss: Callable[[], tuple[Tensor, Tensors]], variables: list[keras.Variable]
    ) -> tuple[Tensors, list[Tensor]]:
        trainable_ids = set(map(id, variables))
        state_variables = [v for v in self._variables if id(v) not in trainable_ids]
        initial_state = _get_values(state_variables)

        def compute_loss_statelessly(
            values: list[Tensor],
        ) -> tuple[Tensor, tuple[Tensors, list[Tensor]]]:
            mapping = zip([*variables, *state_variables], [*values, *initial_state], strict=True)
            with keras.StatelessScope(list(mapping), collect_losses=True):
                loss, outputs = compute_loss()
                return loss, (outputs, _get_values(state_variables))

        gradient_function = jax.grad(compute_loss_statelessly, has_aux=True)
        gradients, (outputs, final_state) = gradient_function(_get_values(variables))
        for variable, value in zip(state_variables, final_state, strict=True):
            variable.assign(value)
        return outputs, gradients

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not is_out_of_memory_error(error):
                raise
            raise self._create_out_of_memory_error() from None


@jax.jit
def _copy_buffers(carry: Carry) -> Carry:
    copy: Carry = jax.tree.map(jax.numpy.copy, carry)
    return copy


def _get_values(variables: list[keras.Variable]) -> list[Tensor]:
    return [variable.value for variable in variables]
