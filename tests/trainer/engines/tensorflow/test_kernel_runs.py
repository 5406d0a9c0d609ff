"""Whole runs on the CPU kernels."""

import numpy as np

import trainer
from tests.support.kernels import force_kernels
from tests.support.training import (
    STOCHASTIC_RECIPE,
    assert_same_run,
    copy_without_last_checkpoint,
    read_final_weights,
    write_recipe,
)

OVERRIDES = {"accumulate": 2, "checkpoint_every": 2, "interim_evals": 0, "save_model": False}


def test_replicated_run_resumes_exactly_and_agrees_with_onednn(data, monkeypatch):
    options = {"steps": 4, "replicas": 2, "precision": "float32", "overrides": OVERRIDES}
    trainer.run(write_recipe(STOCHASTIC_RECIPE), out="onednn", **options)
    allocator = force_kernels(monkeypatch)
    trainer.run("net.py", out="kernels", **options)
    trainer.resume(copy_without_last_checkpoint("kernels", "resumed"))
    allocator.assert_guards_intact()
    assert_same_run("kernels", "resumed")
    np.testing.assert_allclose(*map(read_final_weights, ("kernels", "onednn")), atol=1e-5)
