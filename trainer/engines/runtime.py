"""The process-wide settings of a run, which are fixed when its engine starts."""

import os
from dataclasses import dataclass, replace
from typing import Self

from trainer.engines.cluster_config import get_local_rank
from trainer.errors import RunError
from trainer.utils import hardware


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int] | None  # NVIDIA's compute capability


@dataclass(frozen=True)
class Runtime:
    """Each setting changes the rounding, so a run records them. `start_runtime` resolves `auto`."""

    threads: int
    onednn: bool
    name: str = "tensorflow"  # of the engine
    device: str = "auto"
    replicas: int = 1  # on each worker
    workers: int = 1
    gpu_indices: tuple[int, ...] = ()  # by default the first GPUs, or a Slurm task's share
    gpu: Gpu | None = None  # the first of `gpu_indices`, once the runtime has started

    @classmethod
    def from_environment(cls) -> Self:
        """Return the default settings, or those in TensorFlow's environment variables.

        Raises:
            RunError: `TF_NUM_INTRAOP_THREADS` is not an integer.
        """
        threads = os.environ.get("TF_NUM_INTRAOP_THREADS") or "0"
        if not threads.isdecimal():
            raise RunError(
                f'TF_NUM_INTRAOP_THREADS must be a non-negative integer, not "{threads}"'
            )
        return cls(int(threads) or hardware.count_physical_cores(), is_onednn_requested())

    @property
    def total_replicas(self) -> int:
        """The number of replicas on all workers."""
        return self.replicas * self.workers

    def assign_devices(self, available_gpus: list[Gpu], no_gpu_advice: str) -> Self:
        """Return a copy with `device`, `gpu_indices` and `gpu` resolved.

        Args:
            available_gpus: The GPUs that the engine sees.
            no_gpu_advice: The end of the error message, if a GPU is required and there is none.

        Raises:
            RunError: There are too few GPUs.
        """
        if self.device == "cpu" or (self.device == "auto" and not available_gpus):
            return replace(self, device="cpu", gpu_indices=(), gpu=None)
        if not (gpu_count := len(available_gpus)):
            raise RunError(f"this run needs a GPU, and {no_gpu_advice}")
        # Unless Slurm binds GPUs to tasks, all tasks of a node see all of the step's GPUs.
        first_index = get_local_rank() % max(gpu_count // self.replicas, 1) * self.replicas
        indices = self.gpu_indices or tuple(range(first_index, first_index + self.replicas))
        if max(indices) >= gpu_count:
            raise RunError(f"this run needs {max(indices) + 1} GPUs, and there are {gpu_count}")
        return replace(self, device="gpu", gpu_indices=indices, gpu=available_gpus[indices[0]])


def is_onednn_requested() -> bool:
    """Whether `TF_ENABLE_ONEDNN_OPTS` is unset or true."""
    # TensorFlow's own default is off on processors without AVX-512, where oneDNN is still faster.
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() not in ("0", "false")
