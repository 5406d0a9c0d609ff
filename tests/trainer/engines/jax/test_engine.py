"""The JAX engine, in processes where TensorFlow cannot be imported."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import trainer
from tests.support.training import (
    STOCHASTIC_RECIPE,
    assert_same_run,
    read_final_weights,
    read_losses,
    write_recipe,
)

ROOT = str(Path(__file__).parents[4])


# The engines' generators differ, so they can agree only without random layers.
DETERMINISTIC_RECIPE = STOCHASTIC_RECIPE.replace(" Noise(),", "").replace(
    "layers.Dropout(0.3), layers.Dense(classes)",
    'layers.Dense(classes, kernel_regularizer="l2", activity_regularizer="l2")',
)


def run_without_tensorflow(script):
    prefix = f"import sys\nsys.modules['tensorflow'] = None\nsys.path[:0] = [{ROOT!r}]\n"
    subprocess.run([sys.executable, "-c", f"{prefix}import trainer\n{script}"], check=True)


def test_jax_matches_tensorflow_and_both_load_each_others_models(data):
    initial_run = str(trainer.run(write_recipe(DETERMINISTIC_RECIPE), steps=1, out="start").path)
    options = {"weights": initial_run, "steps": 8, "overrides": {"accumulate": 2}}
    expected = trainer.run("net.py", out="expected", precision="float32", **options)
    run_without_tensorflow(f"""
import json, pytest
for tuning in ("cpu", "gpu"):
    trainer.run("net.py", out=tuning, engine="jax", tuning=tuning, **{options!r})
json.dump(trainer.evaluate("expected").accuracy, open("accuracy", "w"))
with pytest.raises(trainer.RunError, match="--engine jax"):
    trainer.run("net.py")
with pytest.raises(trainer.RunError, match="TensorFlow is not installed"):
    trainer.export("cpu", format="litert", out="net.tflite")
trainer.export("cpu", format="keras", out="net.keras")
""")
    assert json.loads(Path("accuracy").read_text()) == expected.test_accuracy
    for out in ("cpu", "gpu"):
        run = trainer.open_run(out)
        assert (run.engine["looped"], run.engine["resident"]) == (out == "gpu",) * 2
        assert "tensorflow" not in run.versions
        np.testing.assert_allclose(read_losses(out), read_losses("expected"), rtol=1e-3)
        np.testing.assert_allclose(
            read_final_weights(out), read_final_weights("expected"), atol=1e-3
        )
        assert trainer.evaluate(out).accuracy == run.test_accuracy


def test_dropout_float16_and_solver_runs_resume_exactly(data):
    write_recipe(STOCHASTIC_RECIPE.replace(" Noise(),", ""))
    run_without_tensorflow(f"""
import datatools
from tests.support.training import copy_without_last_checkpoint
datatools.convert("mnist-sample")
trainer.run("net.py", out="half", engine="jax", precision="float16", steps=20)
solver = {ROOT!r} + "/tests/support/solver.prototxt"
trainer.run(solver, out="solver", engine="jax", steps=6, overrides={{"checkpoint_every": 3}})
for out in ("half", "solver"):
    trainer.resume(
        copy_without_last_checkpoint(out, out + "-resumed")
    )
""")
    for out in ("half", "solver"):
        assert_same_run(out, f"{out}-resumed")


def test_gpu_has_cuda_graphs_and_no_compilation_cache():
    run_without_tensorflow("""
import os, types
from trainer.engines.jax import startup
from trainer.engines.runtime import Runtime
startup.import_keras()
import jax
import trainer.compat.jax
gpu = types.SimpleNamespace(platform="gpu", device_kind="H200", compute_capability="9.0")
trainer.compat.jax.initialize_devices = lambda thread_count: [gpu]
assert startup.start_runtime(Runtime(1, False, name="jax")).device == "gpu"
assert "+CONVOLUTION" in os.environ["XLA_FLAGS"]
assert not jax.config.jax_enable_compilation_cache
assert jax.numpy.ones(2).sum() == 2  # XLA exits at a flag that it does not know
""")
