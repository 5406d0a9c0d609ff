"""Caffe's `-gpu` flag, and `caffe device_query`."""

from dataclasses import replace

from trainer.caffe.commands.glog import log_glog
from trainer.engines import startup
from trainer.engines.runtime import Gpu, Runtime
from trainer.errors import RunError


def _list_gpus() -> list[Gpu]:
    startup.import_startup_module("tensorflow").import_keras()
    from trainer.engines.tensorflow import devices

    return devices.list_gpus()


def start_runtime(gpu_indices: list[int] | None, *, is_explicit: bool = True) -> Runtime:
    """Start TensorFlow with one replica for each GPU. Without GPUs, logical CPUs replace them.

    Args:
        gpu_indices: The GPUs to use: an empty list for all, or None for the CPU.
        is_explicit: False if `gpu_indices` is only a default, so the fallback is not logged.

    Raises:
        RunError: This process has already started TensorFlow with other settings.
    """
    gpus, runtime = _list_gpus(), replace(Runtime.from_environment(), device="cpu")
    if gpu_indices is not None and gpus:
        selected = tuple(gpu_indices or range(len(gpus)))
        runtime = replace(runtime, device="gpu", gpu_indices=selected, replicas=len(selected))
        log_glog(f"Using GPUs {', '.join(map(str, selected))}", "caffe.cpp:0")
    elif gpu_indices is not None:
        runtime = replace(runtime, replicas=len(gpu_indices) or 1)
        if is_explicit:
            suffix = f", as {runtime.replicas} replicas" if runtime.replicas > 1 else ""
            log_glog(
                f"A GPU was requested, but none is available: using the CPU{suffix}.", "caffe.cpp:0"
            )
    if (started_runtime := startup.start_runtime(runtime)) is None:
        raise RunError("this process has already started TensorFlow with other settings")
    return started_runtime


def log_gpu_properties(gpu_indices: list[int]) -> None:
    """Log the name and compute capability of the given GPUs, or of all for an empty list.

    Raises:
        RunError: There is no GPU, or an index is out of range.
    """
    gpus = _list_gpus()
    if (max_index := max(gpu_indices, default=0)) >= len(gpus):
        raise RunError(f"cannot query GPU {max_index}: TensorFlow sees {len(gpus)} GPUs here")
    for index in gpu_indices or range(len(gpus)):
        major, minor = gpus[index].capability or ("unknown", "unknown")
        log_glog(f"Device id:                     {index}", "common.cpp:0")
        log_glog(f"Major revision number:         {major}", "common.cpp:0")
        log_glog(f"Minor revision number:         {minor}", "common.cpp:0")
        log_glog(f"Name:                          {gpus[index].name}", "common.cpp:0")
