"""Computes a frozen model's outputs through the feature cache, on the fastest runtime."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from trainer.engines import startup
from trainer.engines.features.cache import FeatureCache
from trainer.engines.features.litert import load_litert_runner
from trainer.engines.inference import InferenceRunner
from trainer.engines.runtime import Runtime
from trainer.errors import RunError
from trainer.models.digests import compute_weights_sha256, hash_architecture
from trainer.models.frozen_prefix import count_multiplications
from trainer.utils import hardware

Runner = Callable[[Sequence[NDArray[Any]]], list[NDArray[np.float32]]]

# A smaller model takes longer to convert than to run on a data set.
MIN_LITERT_MULTIPLICATIONS = 5_000_000


class FeatureExtractor:
    """A frozen model, its runtime and its cache. The model's weights must not change.

    Args:
        model: A model with one input and one output.
        runtime: The started runtime.
        runtime_name: `litert` or `keras`, as a run recorded it, or None to select one.

    Attributes:
        runtime_name: LiteRT for TensorFlow on a CPU, if it agrees with Keras, and else Keras.
        output_shape: The shape of one sample's features.
        cache: The model's entries in the feature cache.
    """

    def __init__(
        self, model: keras.Model, runtime: Runtime, runtime_name: str | None = None
    ) -> None:
        self._model, self.output_shape = model, tuple(model.outputs[0].shape[1:])
        model_digests = hash_architecture(model), compute_weights_sha256(model)
        can_use_litert = runtime.name == "tensorflow" and runtime.device == "cpu"
        is_large = count_multiplications(model) >= MIN_LITERT_MULTIPLICATIONS
        self._litert_runner = None
        if can_use_litert and (runtime_name == "litert" if runtime_name else is_large):
            self.cache = FeatureCache(_compute_model_key(model_digests, runtime, "litert"))
            self._litert_runner = load_litert_runner(model, self.cache)
            if runtime_name and not self._litert_runner:
                raise RunError(
                    "the run computed its frozen layers with LiteRT, which does not reproduce "
                    "Keras's outputs here. Continue it where it began, or start a new run."
                )
        self.runtime_name = "litert" if self._litert_runner else "keras"
        if not self._litert_runner:
            self.cache = FeatureCache(_compute_model_key(model_digests, runtime, "keras"))

    def compute_features(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[np.float32]]:
        """Run the model on each of `inputs`, without the cache."""
        return (self._litert_runner or self._keras_runner)(inputs)

    def release_memory(self) -> None:
        """Free what only `compute_features` needs, until its next call."""
        if self._litert_runner:
            self._litert_runner.release_interpreters()

    @cached_property
    def _keras_runner(self) -> Runner:
        runner = InferenceRunner.for_model(self._model)
        model = runner.optimize_model(self._model)
        function = runner.compile(lambda batch: model(batch, training=False), model)
        # A kernel's rounding may depend on a sample's index in its batch, so each batch has one.
        return lambda inputs: [
            np.asarray(function(sample[None].astype(np.float32)), np.float32)[0]
            for sample in inputs
        ]


def compute_input_key(sample: NDArray[Any]) -> bytes:
    """Return the cache key of one input of a model."""
    digest = hashlib.sha256(sample.dtype.str.encode())
    digest.update(np.ascontiguousarray(sample).data)
    return digest.digest()


def _compute_model_key(model_digests: object, runtime: Runtime, runtime_name: str) -> str:
    settings: list[object] = [
        model_digests,
        runtime_name,
        hardware.describe_hardware(),
        startup.get_engine_module().VERSIONS,
        [version(name) for name in ("demitasse", "keras", "ai-edge-litert")],
    ]
    if runtime_name == "keras":
        flags = [os.environ.get(name) for name in ("XLA_FLAGS", "TF_XLA_FLAGS")]
        cores = hardware.count_physical_cores()
        settings += [runtime.threads, runtime.onednn, runtime.gpu, cores, flags]
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:32]
