"""LeNet on one replica, two replicas, two workers and JAX: the same loss, and each repeats."""

import subprocess
import sys
from pathlib import Path

import pytest

import trainer
from tests.support.training import assert_same_run, read_losses
from tests.support.workers import run_script_on_workers

# Trains twice, then resumes a copy of the first from its middle checkpoint.
REPEAT_AND_RESUME_SCRIPT = """
import sys, trainer
from tests.support.training import copy_without_last_checkpoint
options = dict(data="mnist-sample", steps=40, precision="float32", weights=WEIGHTS_PATH)
options |= DEVICE_OPTIONS
for out in ("first", "second"):
    trainer.run("lenet", out=out, overrides={"checkpoint_every": 20}, **options)
    if out == "first" and IS_CHIEF:
        copy_without_last_checkpoint("first", "resumed")
trainer.resume("resumed")
"""


@pytest.fixture(scope="module")
def single_replica_baseline(tmp_path_factory):
    """Return a run with initial weights, and one replica's loss after 40 steps from them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("single_replica_baseline"))
        weights_path = trainer.run("lenet", data="mnist-sample", steps=1, seed=7).path.absolute()
        run = trainer.run(
            "lenet", data="mnist-sample", steps=40, precision="float32", weights=weights_path
        )
        return weights_path, read_losses(run.path)[-1]


def run_in_this_process(script):
    exec(script, {"IS_CHIEF": True})


def run_on_two_workers(script):
    run_script_on_workers(
        f"import sys\nIS_CHIEF = sys.argv[1] == 'chief'\n{script}", "chief", "other"
    )


def run_without_tensorflow(script):
    preamble = "import sys\nsys.modules['tensorflow'] = None\nIS_CHIEF = True\n"
    subprocess.run([sys.executable, "-c", preamble + script], check=True)


@pytest.mark.parametrize(
    ("run_script", "device_options", "expected_engine"),
    [
        (run_in_this_process, {}, ("tensorflow", 1, 1)),
        (run_in_this_process, {"replicas": 2}, ("tensorflow", 2, 1)),
        (run_on_two_workers, {}, ("tensorflow", 1, 2)),
        (run_without_tensorflow, {"engine": "jax"}, ("jax", 1, 1)),
    ],
    ids=["one replica", "two replicas", "two workers", "jax"],
)
def test_each_device_configuration_agrees_repeats_and_resumes(
    single_replica_baseline, monkeypatch, run_script, device_options, expected_engine
):
    weights_path, expected_loss = single_replica_baseline
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    run_script(
        REPEAT_AND_RESUME_SCRIPT.replace("WEIGHTS_PATH", repr(str(weights_path))).replace(
            "DEVICE_OPTIONS", repr(device_options)
        )
    )
    engine = trainer.open_run("first").engine
    assert (engine["name"], engine["replicas"], engine["workers"]) == expected_engine
    assert read_losses("first")[-1] == pytest.approx(expected_loss, rel=0.01)
    assert_same_run("first", "second")
    assert_same_run("first", "resumed")
