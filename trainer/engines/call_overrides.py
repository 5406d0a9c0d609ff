"""Replaces the `call` method of layers while a step is traced, in subclassed models too."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import keras
from keras import ops

from trainer.compat.keras import MethodOverrides, override_methods
from trainer.data.transforms import Tensor
from trainer.engines import xla_layers
from trainer.engines.train_step import TrainStep, traced_replica_index
from trainer.models import graph

XLA_REWRITES: dict[str, tuple[Callable[[keras.Operation], bool], Callable[..., Tensor]]] = {
    "tiled_pool": (xla_layers.is_tiled_pool, xla_layers.compute_tiled_pool),
    "sliced_pool": (xla_layers.is_sliceable_pool, xla_layers.compute_sliced_pool),
    "one_pass_norm": (xla_layers.is_mixed_precision_norm, xla_layers.compute_batch_norm),
}
"""By the name that a run records: a predicate on layers, and the replacement for their `call`."""


def find_layer_overrides(model: keras.Model, rewrites: list[str]) -> MethodOverrides:
    """Pair each layer of `model` with the first of the named `rewrites` that applies to it."""
    enabled_rewrites = [rewrite for name, rewrite in XLA_REWRITES.items() if name in rewrites]
    overrides = []
    for layer in graph.list_operations(model):
        calls = [call for applies_to, call in enabled_rewrites if applies_to(layer)]
        overrides += [(layer, partial(call, layer)) for call in calls[:1]]
    return overrides


def find_step_overrides(train_step: TrainStep, rewrites: list[str]) -> MethodOverrides:
    """Like `find_layer_overrides`, and make random layers independent of the replica count."""
    overrides = list(find_layer_overrides(train_step.optimized_model, rewrites))
    if train_step.replica_count > 1:
        overrides += [
            (layer, partial(_call_on_global_batch, layer, train_step.replica_count))
            for layer in train_step.per_sample_random_layers
        ]
    return overrides


def override_calls(overrides: MethodOverrides) -> AbstractContextManager[None]:
    """Within the block, replace the `call` method of each layer in `overrides`."""
    return override_methods("call", overrides)


def _call_on_global_batch(
    layer: keras.Layer, replica_count: int, inputs: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    """Generate random values for the global batch, and return this replica's rows."""
    row_count, replica_index = inputs.shape[0], traced_replica_index.get()
    outputs = type(layer).call(layer, ops.concatenate([inputs] * replica_count), *args, **kwargs)
    return outputs[replica_index * row_count : (replica_index + 1) * row_count]
