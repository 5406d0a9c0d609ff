"""Lists TensorFlow's devices, and restricts it to those of a run."""

import os
import sys
from unittest.mock import patch

import tensorflow as tf

from trainer.engines.runtime import Gpu, Runtime
from trainer.engines.tensorflow import xla_cache
from trainer.errors import RunError


def _get_installation_advice() -> str:
    command = 'pip install ".[gpu]" in the Demitasse directory'
    if sys.platform == "linux":
        return f"TensorFlow sees none. With an NVIDIA driver, install the gpu extra: {command}"
    advice = "TensorFlow supports GPUs on Linux only"
    return f"{advice}. In WSL 2, run {command}" if sys.platform == "win32" else advice


def list_gpus() -> list[Gpu]:
    """Return the physical GPUs, in TensorFlow's order."""
    # TensorFlow reads these flags once, when it first lists its devices.
    with patch.dict(os.environ, TF_XLA_FLAGS=xla_cache.get_xla_flags()):
        physical_gpus = tf.config.list_physical_devices("GPU")
    details = map(tf.config.experimental.get_device_details, physical_gpus)
    return [Gpu(gpu.get("device_name", "GPU"), gpu.get("compute_capability")) for gpu in details]


def configure_devices(runtime: Runtime) -> Runtime:
    """Make only the run's GPUs visible, or create a logical CPU for each replica.

    Returns:
        `runtime`, with its devices assigned.

    Raises:
        RunError: The machine lacks the devices for `runtime`.
        RuntimeError: TensorFlow has already initialized other devices.
    """
    runtime = runtime.assign_devices(list_gpus(), _get_installation_advice())
    physical_gpus = tf.config.list_physical_devices("GPU")
    selected_gpus = [physical_gpus[index] for index in runtime.gpu_indices]
    for gpu in physical_gpus:  # TensorFlow requires the same setting on all
        tf.config.experimental.set_memory_growth(gpu, True)
    tf.config.set_visible_devices(selected_gpus, "GPU")
    if not selected_gpus and runtime.replicas > 1:
        if runtime.workers > 1:
            raise RunError("a worker with no GPU has one replica; start more workers instead")
        [cpu] = tf.config.list_physical_devices("CPU")
        if len(tf.config.get_logical_device_configuration(cpu) or ()) < runtime.replicas:
            logical_cpus = [tf.config.LogicalDeviceConfiguration()] * runtime.replicas
            tf.config.set_logical_device_configuration(cpu, logical_cpus)
    return runtime
