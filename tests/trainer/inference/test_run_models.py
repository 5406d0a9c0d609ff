"""A run resolves to the right model when it is unfinished, moved or partly corrupt."""

import hashlib
import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest

import datatools
import trainer
from tests.support.data import build_cifar10_files, write_files
from tests.support.training import (
    LINEAR_RECIPE,
    STOCHASTIC_RECIPE,
    create_tiny_cifar,
    invoke_trainer,
    read_losses,
    read_metric_rows,
    truncate_run,
    write_recipe,
)
from trainer.experiments.report.rerun import format_rerun_command
from trainer.runs import checkpoints, metrics

# Gradient ascent from step 4 on, so that the best model is not the last.
GRADIENT_ASCENT_RECIPE = LINEAR_RECIPE.replace(
    "Constant(0.1)", "lambda t, n: 0.1 if t < 4 else -50.0"
)
BEST_SETTINGS = {"validation": 0.2, "eval_every": 2, "checkpoint_every": 4, "keep_best": True}
SOLVER = """
net_param {
  layer { name: "d" type: "Data" top: "x" top: "y"
    transform_param { scale: 0.001 mean_file: "data/cifar10/mean.binaryproto" }
    data_param { source: "data/cifar10/cifar10_train_lmdb" batch_size: 5 backend: LMDB } }
  layer { name: "ip" type: "InnerProduct" bottom: "x" top: "ip"
    inner_product_param { num_output: 10 } }
  layer { name: "loss" type: "SoftmaxWithLoss" bottom: "ip" bottom: "y" top: "loss" }
}
base_lr: 0.1 lr_policy: "fixed" max_iter: 6 snapshot: 3 test_iter: 5 test_interval: 3
"""


def load_weights(path):
    return keras.saving.load_model(path).get_weights()


def test_keep_best_selects_best_model_even_with_corrupt_metrics_log(data):
    run = trainer.run(
        write_recipe(GRADIENT_ASCENT_RECIPE), steps=12, overrides=BEST_SETTINGS, out="run"
    )
    best, last = (trainer.evaluate(f"run/{name}.keras") for name in ("best", "model"))
    assert run.best_step < run.step
    assert trainer.evaluate("run").loss == best.loss != last.loss
    assert (run.test_accuracy, run.last_accuracy) == (best.accuracy, last.accuracy)
    assert run.val_accuracy == read_metric_rows("run")[run.best_step - 1]["val_accuracy"]
    started = trainer.run("net.py", weights="run", steps=1)
    assert started.initial_sha256 == hash_weights(load_weights("run/best.keras"))

    expected_rows = read_metric_rows("run")
    for step in (8, 12):
        truncate_run("run", step)
        lines = [json.dumps(row) for row in expected_rows]
        lines[run.best_step - 1] = '{"stop": 1}\n\n\0\0'
        Path("run/metrics.jsonl").write_text("\n".join([*lines, ""]))
        resumed = trainer.resume("run")
        assert replace(resumed, train_seconds=0) == replace(run, train_seconds=0)
        assert read_metric_rows("run") == [
            row for row in expected_rows if row["step"] != run.best_step
        ]
        assert trainer.evaluate("run").loss == best.loss


def hash_weights(arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def test_stopped_run_uses_its_newest_checkpoint_without_its_recipe(data, capsys):
    source = STOCHASTIC_RECIPE.replace(" Noise(),", "")
    trainer.run(write_recipe(source), steps=20, overrides={"eval_every": 10}, out="run")
    expected = read_metric_rows("run")[9]["test_loss"]
    truncate_run("run", 10)
    Path("run/recipe.py").write_text("raise SystemExit")
    assert trainer.evaluate("run").loss == pytest.approx(expected, rel=1e-2)
    assert "using its checkpoint at step 10" in capsys.readouterr().err
    assert trainer.export("run", format="caffe", out="exported")
    started = trainer.run("net.py", weights="run", steps=1)
    assert started.initial_sha256 == hash_weights(
        checkpoints.load_latest(Path("run")).model_weights
    )
    shutil.rmtree("run/checkpoints")
    with pytest.raises(trainer.RunError, match="has no checkpoint"):
        trainer.evaluate("run")


def test_stopped_run_with_custom_layer_requires_trust_recipe(data):
    trainer.run(write_recipe(STOCHASTIC_RECIPE), steps=10, out="run")
    expected = trainer.evaluate("run", trust_recipe=True).loss
    truncate_run("run", 10)
    with pytest.raises(trainer.RunError, match=r"\(Noise\).*--trust-recipe"):
        trainer.evaluate("run")
    assert trainer.evaluate("run", trust_recipe=True).loss == expected


def move_project(monkeypatch):
    """Move `before` to `after`, and put other data under the old path."""
    monkeypatch.chdir("..")
    Path("before").rename("after")
    other = write_files("other", build_cifar10_files(per_file=6))
    datatools.convert("cifar10", files_from=other, out="before/data/cifar10")
    monkeypatch.chdir("after")


@pytest.fixture
def project(monkeypatch):
    create_tiny_cifar("before")
    monkeypatch.chdir("before")


def test_moved_project_evaluates_resumes_and_repeats(project, monkeypatch):
    Path("factors.py").write_text("FACTOR = 1 / 4096")
    file = write_recipe("import factors\n" + LINEAR_RECIPE.replace("1 / 4096", "factors.FACTOR"))
    options = {"data": "data/cifar10", "overrides": {"checkpoint_every": 3}}
    trainer.run(file, out="first", **options)
    run = trainer.run(file, out="run", weights="first", **options)
    expected_loss = trainer.evaluate("run").loss
    Path("factors.py").unlink()
    move_project(monkeypatch)
    assert trainer.evaluate("run").loss == expected_loss
    command_words = shlex.split(format_rerun_command(trainer.open_run("run")))
    assert run.weights_sha256 in invoke_trainer(*command_words[1:], "--out=again").stdout

    shutil.rmtree("first")
    Path("data/cifar10").rename("renamed")
    truncate_run("run", 3)
    with pytest.raises(datatools.DataError, match=r"has changed .* --data"):
        trainer.evaluate("run")
    assert (
        "other records" in invoke_trainer("resume", "run", "--data=../before/data/cifar10").stderr
    )
    assert run.weights_sha256 in invoke_trainer("resume", "run", "--data=renamed").stdout
    assert trainer.evaluate("run").loss == expected_loss


def test_stopped_solver_run_evaluates_and_resumes_after_a_move(project, monkeypatch):
    trainer.run(write_recipe(SOLVER, "solver.prototxt"), out="first", steps=1)
    run = trainer.run("solver.prototxt", out="run", weights="first")
    [expected_loss] = [row["test_loss"] for row in read_metric_rows("run") if row["step"] == 3]
    truncate_run("run", 3)
    shutil.rmtree("first")
    move_project(monkeypatch)
    assert trainer.evaluate("run").loss == pytest.approx(expected_loss, rel=1e-4)
    assert trainer.resume("run").weights_sha256 == run.weights_sha256


def test_checkpoints_do_not_grow_and_every_loss_is_kept(data):
    settings = {"checkpoint_every": 50, "keep_checkpoints": 9}
    trainer.run(write_recipe(LINEAR_RECIPE), steps=150, overrides=settings, out="run")
    assert len({path.stat().st_size for path in checkpoints.list_checkpoints(Path("run"))}) == 1
    expected = np.float32([row["loss"] for row in read_metric_rows("run")])
    np.testing.assert_array_equal(read_losses("run"), expected)
    truncate_run("run", 50)
    trainer.resume("run")
    assert Path("run/losses.f32").read_bytes() == expected.astype("<f4").tobytes()


def list_key_paths(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        if isinstance(key, str):
            yield (*path, key)
        if isinstance(item, dict | list):
            yield from list_key_paths(item, (*path, key))


def test_missing_record_key_is_reported_or_optional(data):
    trainer.run(write_recipe(LINEAR_RECIPE), out="run")
    text, reported_keys = Path("run/run.json").read_text(), []
    for *parents, key in list_key_paths(json.loads(text)):
        record = container = json.loads(text)
        for parent in parents:
            container = container[parent]
        container[key + "_"] = container.pop(key)
        Path("run/run.json").write_text(json.dumps(record))
        dotted_name = ".".join(map(str, (*parents, key)))
        try:
            run = trainer.open_run("run")
        except trainer.RunError as error:
            assert f'the key "{dotted_name}" is missing' in str(error)
            reported_keys.append(dotted_name)
            continue
        if parents[-1:] == [0]:  # a transform's argument
            assert "recipe.transforms" in invoke_trainer("eval", "run").stderr
        assert format_rerun_command(run).startswith("trainer run")
    assert {"step", "engine.threads", "data.shape", "recipe.transforms.0.type"} <= set(
        reported_keys
    )


def test_corrupt_metrics_lines_are_skipped(capsys):
    lines = '{"step": 1}\n\n{"stap": 2}\n[]\n{"step": 3, "loss": "x"}\n\xff\n{"step": 4}\n{"st'
    write_files("run", {"metrics.jsonl": lines.encode("latin-1")})
    assert metrics.read_metrics(Path("run")) == [{"step": 1}, {"step": 4}]
    errors = capsys.readouterr().err.splitlines()
    assert len(errors) == 4
    assert 'metrics.jsonl line 3 is damaged, and is skipped: the key "step" is missing' in errors[0]
