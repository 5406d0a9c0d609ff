"""Same inputs, same bits: across processes, signals, kills and ways of calling."""

import random
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import keras
import pytest
from keras import layers

import trainer
from datatools.storage import dataset
from tests.support.training import (
    LINEAR_RECIPE,
    STOCHASTIC_RECIPE,
    assert_same_run,
    mark_run_running,
    read_metric_rows,
    start_trainer_process,
    wait_for_step,
    write_recipe,
)
from trainer.engines import base
from trainer.runs import checkpoints


@pytest.fixture
def recipe_path(data):
    return write_recipe(STOCHASTIC_RECIPE)


def test_weights_depend_on_seed_but_not_on_intervals_or_caching(recipe_path, monkeypatch):
    baseline_run = trainer.run(recipe_path)
    assert trainer.run(recipe_path, seed=1).weights_sha256 != baseline_run.weights_sha256
    monkeypatch.setattr(dataset, "MEMORY_LIMIT", 0)
    monkeypatch.setitem(base._BLOCK_BYTES, "cpu", 80_000)
    other = trainer.run(
        recipe_path, overrides={"log_every": 7, "eval_every": 4, "checkpoint_every": 9}
    )
    assert other.weights_sha256 == baseline_run.weights_sha256
    losses = {row["step"]: row["loss"] for row in read_metric_rows(baseline_run.path)}
    assert all(row["loss"] == losses[row["step"]] for row in read_metric_rows(other.path))


def test_resume_after_sigkill_at_random_times_is_exact(recipe_path):
    options = ["--steps=600", "--set=checkpoint_every=3"]
    trainer.run(recipe_path, steps=600, overrides={"checkpoint_every": 3}, out="uninterrupted")
    rng, step = random.Random(0), 0
    for attempt in range(3):
        process = (
            start_trainer_process("resume", "killed")
            if attempt
            else start_trainer_process("run", recipe_path, "--out=killed", *options)
        )
        wait_for_step(process, "killed", step + rng.randrange(1, 60))
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        process.communicate()
        killed = trainer.open_run("killed")
        step = killed.step
        assert killed.status == "running"
    trainer.resume("killed")
    assert_same_run("killed", "uninterrupted")


@pytest.mark.parametrize("filename", ["step-00000020.npz", "model.keras"])
def test_resume_after_sigkill_during_write_is_exact(recipe_path, filename):
    script = f"""
import os, sys, trainer
def kill_during_rename(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith({filename!r}):
        os.truncate(arguments[0], 100)
        os.kill(os.getpid(), 9)
sys.addaudithook(kill_during_rename)
trainer.run({recipe_path!r}, out="killed")
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    with Path("killed/metrics.jsonl").open("a") as log:
        log.write('{"step": 2')
    Path(recipe_path).rename("moved.py")
    trainer.resume("killed")
    trainer.run("moved.py", out="uninterrupted")
    assert_same_run("killed", "uninterrupted")
    assert not list(Path("killed").rglob(".*"))


@pytest.mark.parametrize(
    ("source", "signal_number"),
    [(STOCHASTIC_RECIPE, signal.SIGINT), (LINEAR_RECIPE, signal.SIGTERM)],
    ids=["graph", "xla"],
)
def test_stop_signal_writes_checkpoint_and_exits(data, source, signal_number):
    overrides = {"steps": 1500, "log_every": 1000, "eval_every": 1000, "checkpoint_every": 101}
    file = write_recipe(source)
    process = start_trainer_process(
        "run", file, "--out=stopped", *(f"--set={k}={v}" for k, v in overrides.items())
    )
    wait_for_step(process, "stopped", 101)
    process.send_signal(signal_number)
    stderr = process.communicate()[1]
    stopped = trainer.open_run("stopped")
    assert (process.returncode, stopped.status) == (1, "interrupted")
    assert stderr.splitlines()[-1].endswith("trainer resume stopped")
    assert "tensorflow" not in stderr.lower()
    assert (
        checkpoints.load_latest(stopped.path).step
        == read_metric_rows("stopped")[-1]["step"]
        == stopped.step
    )
    for out in ("stopped", "uninterrupted"):
        trainer.run(file, overrides=overrides, out=out)
    assert_same_run("stopped", "uninterrupted")


def test_damaged_checkpoint_falls_back_to_previous(recipe_path, capsys):
    expected = trainer.run(recipe_path, out="run")
    mark_run_running("run")
    newest = checkpoints.list_checkpoints(expected.path)[-1]
    content = bytearray(newest.read_bytes())
    content[len(content) // 3] ^= 1
    newest.write_bytes(content)
    assert trainer.resume("run").weights_sha256 == expected.weights_sha256
    assert f"{newest} is damaged" in capsys.readouterr().err


def test_resumed_run_keeps_thread_count_and_finds_its_data(recipe_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TF_NUM_INTRAOP_THREADS", "3")
        expected = trainer.run(recipe_path, out=Path("run").absolute())
    assert expected.engine["threads"] == 3
    mark_run_running("run")
    checkpoints.list_checkpoints(expected.path)[-1].unlink()
    monkeypatch.chdir("given")
    assert trainer.resume("../run").weights_sha256 == expected.weights_sha256


def test_script_that_has_initialized_tensorflow_gets_same_weights(recipe_path):
    preamble = (
        "import os; os.environ['TF_ENABLE_ONEDNN_OPTS'] = '0'; import keras; keras.ops.ones(1)"
    )
    script = f"{preamble}\ndel os.environ['TF_ENABLE_ONEDNN_OPTS']\n{STOCHASTIC_RECIPE}\n"
    script = script.replace("shared =", "keras.utils.set_random_seed(0)\nshared =")
    script += "import trainer\ntrainer.run(recipe, out='script')"
    subprocess.run([sys.executable, write_recipe(script, "script.py")], check=True)
    trainer.run(recipe_path, out="file")
    assert_same_run("script", "file")


def test_layer_names_do_not_affect_summation_order(data):
    def build_branching_model(shape, classes, first_index):
        images = keras.Input(shape)
        x = layers.Conv2D(4, 3, 2)(images)
        # Keras's naming scheme. From index 8, alphabetical order differs from creation order.
        branches = [layers.Conv2D(4, 1, name=f"conv_{first_index + n}")(x) for n in range(4)]
        x = layers.Flatten()(layers.Add()([layers.ReLU()(branch) for branch in branches]))
        return keras.Model(images, layers.Dense(classes)(x))

    linear_recipe = trainer.load(write_recipe(LINEAR_RECIPE))
    runs = [
        trainer.run(replace(linear_recipe, model=partial(build_branching_model, first_index=n)))
        for n in (0, 8)
    ]
    assert runs[0].weights_sha256 == runs[1].weights_sha256
    assert read_metric_rows(runs[0].path) == read_metric_rows(runs[1].path)
