"""Compiled inference and evaluation. Each engine implements compilation and prefetching."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np

from trainer.data.datasets import Arrays, DeviceCacheable, Samples, get_sample_byte_count
from trainer.engines import startup
from trainer.engines.collective import SingleWorker, WorkerGroup
from trainer.engines.config import can_cache_on_device, select_compiler_options
from trainer.tasks.base import Evaluation
from trainer.utils import hardware

# A CPU is fastest with a batch that fits its cache, and a GPU with one that saturates it.
_BATCH_BYTES = {"cpu": 1 << 17, "gpu": 1 << 21}
_MIN_BATCH_SIZE = 8
_MAX_PREFETCH_DEPTH = 32  # 1 GiB of a GPU's training blocks


def get_inference_batch_size(sample_byte_count: int, tuning: str | None = None) -> int:
    """Return the fastest batch size on the device `tuning`, which defaults to the one in use."""
    return max(_MIN_BATCH_SIZE, _BATCH_BYTES[tuning or startup.get_device()] // sample_byte_count)


class InferenceRunner(ABC):
    """Compiles and runs forward passes.

    Args:
        use_xla: Whether to compile with XLA.
        rewrites: The names of the rewrites to apply to a model.
        tuning: The device for which batch sizes and caching are selected, `cpu` or `gpu`.
    """

    def __init__(self, use_xla: bool, rewrites: list[str], tuning: str = "cpu") -> None:
        self._use_xla, self.rewrites, self._tuning = use_xla, rewrites, tuning
        self._compiled_objectives: dict[str, Any] = {}  # by the name of the evaluation
        # By that name and the sample count, since a subset of a split has the split's name.
        self._cached_batches: dict[tuple[str, int], list[Any]] = {}

    @staticmethod
    def for_model(model: keras.Model) -> InferenceRunner:
        """Create the started engine's runner, tuned for `model` on the device in use."""
        device = startup.get_device()
        use_xla, rewrites = select_compiler_options([model], keras.config.backend(), device)
        return startup.get_engine_module().InferenceRunner(use_xla, rewrites, device)

    @property
    def prefetch_depth(self) -> int:
        """The number of items that are read ahead, each on its own thread."""
        if self._tuning != "gpu":
            return 1  # the cores are busy with the model
        return min(max(hardware.count_physical_cores(), 2), _MAX_PREFETCH_DEPTH)

    def optimize_model(self, model: keras.Model) -> keras.Model:
        """Return an equivalent of `model` that shares its variables and uses faster operations."""
        return model

    @abstractmethod
    def compile(self, function: Callable[[Any], Any], model: keras.Model) -> Callable[[Any], Any]:
        """Compile `function`. Each call reads the current values of the variables of `model`."""

    @abstractmethod
    def prefetch_items(
        self, read_item: Callable[[int], Any], start: int, stop: int
    ) -> Iterator[Any]:
        """Yield `read_item(index)` as tensors, for each index in `range(start, stop)`."""

    def evaluate(
        self, evaluation: Evaluation, step: int, worker_group: WorkerGroup | None = None
    ) -> Iterator[Arrays]:
        """Run one pass over the samples of `evaluation`.

        Args:
            evaluation: The model, objective and samples.
            step: The training step, which determines the position of the first sample.
            worker_group: Workers that divide the batches. Each receives all outputs.

        Yields:
            The objective's outputs for each batch, with one row per sample.
        """
        samples, model = evaluation.samples, self.optimize_model(evaluation.model)
        worker_group = worker_group or SingleWorker()
        if evaluation.name not in self._compiled_objectives:
            self._compiled_objectives[evaluation.name] = self.compile(
                lambda batch: evaluation.objective(model, batch, False), model
            )
        batch_size = evaluation.batch_size or get_inference_batch_size(
            get_sample_byte_count(samples), self._tuning
        )
        first_position = evaluation.get_start_position(step) + worker_group.index * batch_size
        positions = first_position + np.arange(batch_size)
        stride = batch_size * worker_group.size
        cache_key = evaluation.name, len(samples)
        batches: Iterable[Any] = self._cached_batches.get(cache_key) or self.prefetch_items(
            lambda index: samples.read_samples(index * stride + positions),
            0,
            math.ceil(len(samples) / stride),
        )
        if cache_key not in self._cached_batches and self._should_cache_batches(samples):
            # The result of an operation is on the device, wherever prefetching put its input.
            batches = [keras.tree.map_structure(keras.ops.copy, batch) for batch in batches]
            self._cached_batches[cache_key] = batches
        for remaining_count, batch in zip(range(len(samples), 0, -stride), batches, strict=True):
            outputs = self._compiled_objectives[evaluation.name](batch)
            shards = worker_group.all_gather({k: np.asarray(rows) for k, rows in outputs.items()})
            # The last batch wraps around to keep its shape, so its repeated samples are dropped.
            for row_count, shard in zip(
                range(remaining_count, 0, -batch_size), shards, strict=False
            ):
                yield {name: rows[:row_count] for name, rows in shard.items()}

    def _should_cache_batches(self, samples: Samples) -> bool:
        """Cacheable samples are the same in each evaluation, unlike those of a Caffe test net."""
        return (
            self._tuning == "gpu"
            and isinstance(samples, DeviceCacheable)
            and can_cache_on_device(len(samples) * get_sample_byte_count(samples), 1 / 16)
        )
