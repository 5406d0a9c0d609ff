"""Starts JAX, with the settings that cannot be changed afterwards."""

import os
import sys
from dataclasses import replace

from trainer.engines.compilation_cache import MAX_CACHE_BYTES, create_cache_directory
from trainer.engines.keras_import import import_keras_with_environment
from trainer.engines.runtime import Gpu, Runtime
from trainer.errors import RunError
from trainer.utils.imports import block_imports

_NO_GPU_ADVICE = (
    'JAX sees none. With an NVIDIA driver, install its plug-in: pip install "jax[cuda12]"'
)

_GPU_FLAGS = (
    "--xla_gpu_deterministic_ops=true",
    # That disables autotuning, so matrix products use cuBLAS, which has heuristics.
    "--xla_gpu_enable_triton_gemm=false",
    # The loop over steps is one CUDA graph, in which independent kernels overlap.
    "--xla_gpu_enable_command_buffer=+CONVOLUTION,+WHILE",
    "--xla_gpu_graph_min_graph_size=1",
    "--xla_gpu_command_buffer_scheduling_mode=CONCURRENT",
)

_started_runtime: Runtime | None = None


def import_keras() -> None:
    """Import Keras with the JAX backend, unless it is already imported."""
    if "keras" in sys.modules:
        return
    # Keras would spend seconds importing TensorFlow, only because it is installed.
    with block_imports("tensorflow"), import_keras_with_environment("jax"):
        from trainer.compat import keras as keras_compat

        keras_compat.cache_tensorflow_availability()
    keras_compat.flatten_jax_random_sampling()


def start_runtime(runtime: Runtime) -> Runtime | None:
    """Implements `trainer.engines.startup.start_runtime`."""
    global _started_runtime
    if runtime.total_replicas > 1:
        raise RunError("the JAX engine runs on one device; replicas and clusters need TensorFlow")
    import_keras()
    import keras

    if keras.config.backend() != "jax":
        return None
    from trainer.compat.jax import are_backends_initialized

    if not are_backends_initialized():
        _started_runtime = _initialize_jax(runtime)
    if not _started_runtime or _started_runtime.threads != runtime.threads:
        return None
    return _started_runtime if runtime.device in ("auto", _started_runtime.device) else None


def _initialize_jax(runtime: Runtime) -> Runtime:
    import jax

    from trainer.compat.jax import initialize_devices

    if runtime.device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_default_matmul_precision", "highest")  # a GPU's default is TF32
    # XLA reads its flags again at each compilation, so they stay in the environment.
    os.environ["XLA_FLAGS"] = " ".join([*_GPU_FLAGS, os.environ.get("XLA_FLAGS", "")])
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    gpus = [
        Gpu(gpu.device_kind, _parse_compute_capability(getattr(gpu, "compute_capability", "")))
        for gpu in initialize_devices(runtime.threads)
        if gpu.platform == "gpu"
    ]
    runtime = replace(runtime, onednn=False).assign_devices(gpus, _NO_GPU_ADVICE)
    if runtime.gpu:
        # With the convolutions in a CUDA graph, a process whose programs all come from the cache
        # fails with "No DNN support for stream".
        jax.config.update("jax_enable_compilation_cache", False)
        return runtime
    cache_directory = create_cache_directory("jaxlib", runtime)
    if cache_directory and not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(cache_directory))
        jax.config.update("jax_compilation_cache_max_size", MAX_CACHE_BYTES)
        # Building a model compiles dozens of small programs, which add up to seconds.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return runtime


def _parse_compute_capability(text: str) -> tuple[int, int] | None:
    major, _, minor = text.partition(".")
    return (int(major), int(minor)) if major.isdecimal() and minor.isdecimal() else None
