"""Compiles functions and rewritten models to TensorFlow graphs."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from trainer.compat.keras import disable_name_scopes
from trainer.engines import inference
from trainer.engines.tensorflow.prefetch import prefetch_items
from trainer.engines.tensorflow.rewrites.rewriter import rewrite_model


def create_graph_function(function: Callable[..., Any], *, use_xla: bool) -> Any:
    """Return a `tf.function` whose operations are named by their order, not after their layers.

    TensorFlow sorts the terms of a sum by name, and Keras numbers layers across the whole process.
    With layer names, the rounding would depend on how many layers the program had created before.
    """

    def call_without_name_scopes(*arguments: Any) -> Any:
        with disable_name_scopes():
            return function(*arguments)

    return tf.function(call_without_name_scopes, jit_compile=use_xla, autograph=False)


class InferenceRunner(inference.InferenceRunner):
    def __init__(self, use_xla: bool, rewrites: list[str], tuning: str = "cpu") -> None:
        super().__init__(use_xla, rewrites, tuning)
        self._optimized_models: dict[keras.Model, keras.Model] = {}

    def optimize_model(self, model: keras.Model) -> keras.Model:
        if model not in self._optimized_models:
            self._optimized_models[model] = rewrite_model(model, self.rewrites)
        return self._optimized_models[model]

    def compile(self, function: Callable[..., Any], model: keras.Model | None = None) -> Any:
        return create_graph_function(function, use_xla=self._use_xla)

    def prefetch_items(
        self, read_item: Callable[[int], Any], start: int, stop: int
    ) -> Iterator[Any]:
        return prefetch_items(read_item, start, stop, self.prefetch_depth)
