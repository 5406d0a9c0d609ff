"""Selects how an engine runs a model, from the model and the hardware and never from a timing."""

import re

import keras
from keras import layers

from datatools.storage import dataset
from trainer.data.datasets import DeviceCacheable
from trainer.engines import startup, xla_layers
from trainer.engines.call_overrides import XLA_REWRITES
from trainer.engines.runtime import Runtime
from trainer.errors import RecipeError
from trainer.models import graph
from trainer.runs.schema import EngineConfig
from trainer.tasks.base import Task
from trainer.tasks.objective import has_resized_crop
from trainer.utils import hardware

# On a CPU, XLA speeds up models that have only these layers, and slows convolutions by half.
_DENSE_LAYERS = {
    *(layers.InputLayer, layers.Flatten, layers.Reshape, layers.Permute, layers.Rescaling),
    *(layers.Activation, layers.ReLU, layers.LeakyReLU, layers.PReLU, layers.ELU, layers.Softmax),
    *(layers.BatchNormalization, layers.LayerNormalization, layers.Add, layers.Concatenate),
    *(layers.Dense, layers.Dropout, layers.GaussianNoise),
}
# A shorter run of a head on cached features gains less from XLA than compiling takes.
_MIN_HEAD_XLA_STEPS = 1000


def select_engine_config(
    task: Task, runtime: Runtime, precision: str, tuning: str = "auto"
) -> EngineConfig:
    """Select the settings for training `task`.

    Args:
        task: The task, whose model is built.
        runtime: The started runtime.
        precision: `float32`, `bfloat16`, `float16`, or `auto` for the fastest that is safe.
        tuning: `cpu` or `gpu` selects the settings for that device, and `auto` for the one in use.

    Raises:
        RecipeError: `precision` is 16-bit, and the task is a Caffe net.
    """
    tuning = runtime.device if tuning == "auto" else tuning
    trained_model = task.get_trained_model(task.model)
    models = [trained_model, *(evaluation.model for evaluation in task.evaluations)]
    use_xla, rewrites = select_compiler_options(models, runtime.name, tuning)
    is_short_head_run = task.prefix_runtime and task.steps < _MIN_HEAD_XLA_STEPS
    if is_short_head_run and use_xla and (runtime.name, tuning) == ("tensorflow", "cpu"):
        use_xla, rewrites = False, ["updates"]
    if runtime.name == "tensorflow" and tuning == "cpu" and has_resized_crop(task.objective):
        # XLA cannot call the crop's kernel, which saves more time than XLA does on a dense net.
        use_xla, rewrites = False, list(startup.get_engine_module().REWRITES)
    # An all-reduce between replicas cannot run inside an XLA program.
    if runtime.total_replicas > 1 and _has_synchronized_batch_norm(task.model):
        use_xla, rewrites = False, [name for name in rewrites if name not in XLA_REWRITES]
    return EngineConfig(
        name=runtime.name,
        device=runtime.device,
        replicas=runtime.replicas,
        workers=runtime.workers,
        threads=runtime.threads,
        onednn=runtime.onednn,
        tuning=tuning,
        precision=_resolve_precision(task, runtime, precision),
        xla=use_xla,
        # On a CPU, JAX's convolutions are many times slower inside a loop.
        looped=runtime.name != "jax" or tuning == "gpu" or _is_dense_model(trained_model),
        resident=(
            tuning == "gpu"
            and runtime.workers == 1
            and isinstance(task.samples, DeviceCacheable)
            and can_cache_on_device(task.samples.cache_byte_count, 1 / 4)
        ),
        rewrites=rewrites,
        prefix_runtime=task.prefix_runtime,
    )


def can_cache_on_device(byte_count: int, memory_fraction: float) -> bool:
    """Whether `byte_count` is within the host's cache limit or `memory_fraction` of the GPU."""
    if byte_count <= dataset.MEMORY_LIMIT:
        return True
    return byte_count <= memory_fraction * startup.get_engine_module().get_gpu_memory()


def select_compiler_options(
    models: list[keras.Model], engine_name: str, tuning: str
) -> tuple[bool, list[str]]:
    """Return whether to compile `models` with XLA, and the names of the rewrites to apply."""
    if tuning == "gpu":
        if engine_name == "jax" or all(map(_is_xla_compatible, models)):
            return True, list(XLA_REWRITES)
        return False, ["updates"]
    if engine_name == "jax" or all(map(_is_dense_model, models)):
        return True, []  # XLA fuses operations itself
    return False, list(startup.get_engine_module().REWRITES)


def _resolve_precision(task: Task, runtime: Runtime, requested: str) -> str:
    if task.is_caffe_net and requested not in ("auto", "float32"):
        raise RecipeError(f"a Caffe net trains in float32 only, and not in {requested}")
    if requested != "auto":
        return requested
    # Only convolutions get faster in 16 bits, and a custom layer may not support them.
    layer_types = set(map(type, graph.list_leaf_layers(task.get_trained_model(task.model))))
    is_builtin = all(map(graph.is_builtin, layer_types))
    if task.is_caffe_net or layers.Conv2D not in layer_types or not is_builtin:
        return "float32"
    if runtime.gpu:
        major = (runtime.gpu.capability or (0, 0))[0]
        return "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"
    bfloat16_features = {"avx512_bf16", "amx_bf16"}.intersection(hardware.list_cpu_features())
    return "bfloat16" if runtime.onednn and bfloat16_features else "float32"


def _is_dense_model(model: keras.Model) -> bool:
    return all(type(layer) in _DENSE_LAYERS for layer in graph.list_leaf_layers(model))


def _is_xla_compatible(model: keras.Model) -> bool:
    """XLA lacks some operations that a custom layer may use, and a deterministic pool gradient."""
    return all(
        graph.is_builtin(type(operation))
        and getattr(operation, "supports_jit", True)
        and (
            xla_layers.is_sliceable_pool(operation)
            or not re.match("(Adaptive)?MaxPool", type(operation).__name__)
        )
        for operation in graph.list_operations(model)
    )


def _has_synchronized_batch_norm(model: keras.Model) -> bool:
    return any(
        isinstance(layer, layers.BatchNormalization) and layer.synchronized
        for layer in graph.list_all_layers(model)
    )
