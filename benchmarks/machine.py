"""Describes the hardware and library versions that a result was measured on."""

import platform
import shutil
from contextlib import suppress
from importlib import metadata

from benchmarks.commands import BenchmarkError, BenchmarkSkipped, build_caffe_command, run_command
from trainer.utils import hardware

_LIBRARIES = {"tensorflow": "TensorFlow", "keras": "Keras", "jax": "JAX", "torch": "PyTorch"}


def get_gpu_name() -> str | None:
    """The name of the first NVIDIA GPU, if there is one."""
    if shutil.which("nvidia-smi"):
        with suppress(BenchmarkError):
            names = run_command(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]).stdout
            return names.partition("\n")[0] or None
    return None


def describe_machine() -> str:
    features = ", ".join(hardware.list_cpu_features())
    processor, core_count = (
        hardware.describe_hardware()["processor"],
        hardware.count_physical_cores(),
    )
    parts = [
        f"{processor}, {core_count} cores ({features})",
        get_gpu_name(),
    ]
    versions = [f"Python {platform.python_version()}"]
    for package, name in _LIBRARIES.items():
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(package)}")
    with suppress(BenchmarkSkipped, BenchmarkError):
        log = run_command([*build_caffe_command("caffe"), "--version"]).log
        versions.append(f"Caffe {log.split()[-1]}")
    return "; ".join(filter(None, [*parts, platform.system(), ", ".join(versions)]))
