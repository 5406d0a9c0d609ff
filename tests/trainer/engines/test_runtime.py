"""The assignment of mock GPUs to a runtime."""

import pytest

from trainer import RunError
from trainer.engines.runtime import Gpu, Runtime


@pytest.mark.parametrize(
    ("visible_count", "replicas", "expected"),
    [(4, 1, [(0,), (1,), (2,), (3,)]), (4, 2, [(0, 1), (2, 3)]), (2, 2, [(0, 1), (0, 1)])],
)
def test_slurm_tasks_divide_the_visible_gpus(monkeypatch, visible_count, replicas, expected):
    for local_rank, gpu_indices in enumerate(expected):
        monkeypatch.setenv("SLURM_LOCALID", str(local_rank))
        runtime = Runtime(2, True, replicas=replicas)
        assert (
            runtime.assign_devices([Gpu("T4", (7, 5))] * visible_count, "").gpu_indices
            == gpu_indices
        )


def test_more_replicas_than_gpus_are_rejected():
    with pytest.raises(RunError, match="needs 2 GPUs, and there are 1"):
        Runtime(2, True, replicas=2).assign_devices([Gpu("T4", (7, 5))], "")
