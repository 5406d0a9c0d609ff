"""The files in a run directory, and their protection."""

import hashlib
import json
import struct
from pathlib import Path

import keras
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import datatools
import trainer
from datatools.utils import filesystem
from tests.support.data import build_cifar10_files, snapshot_directory, write_files
from tests.support.training import LINEAR_RECIPE, invoke_trainer, read_metric_rows, write_recipe
from trainer import RunError
from trainer.runs import checkpoints


@pytest.fixture
def linear_recipe(data):
    return write_recipe(LINEAR_RECIPE)


def read_events(path):
    content = path.read_bytes()
    while content:
        [size] = struct.unpack_from("<Q", content)
        yield Event.FromString(content[12 : 12 + size])
        content = content[16 + size :]


def test_run_writes_record_model_checkpoints_and_logs(data, linear_recipe):
    settings = ["--set=log_every=4", "--set=checkpoint_every=1", "--set=validation=0.2"]
    result = invoke_trainer("run", linear_recipe, "--json", "--epochs=2.5", "--seed=7", *settings)
    run = Path("runs/net-001")
    record = json.loads((run / "run.json").read_text())
    assert json.loads(result.stdout) == record | {"path": str(run)}
    # 2.5 epochs of the 20 records that are not held out, in batches of 8.
    assert [record[key] for key in ("format", "status", "step", "seed")] == [3, "finished", 7, 7]
    assert record["recipe"]["schedule"] == {"type": "Constant", "base": 0.1}
    assert record["data"]["fingerprints"]["test"] == data.manifest.splits["test"].fingerprint
    assert record["train_seconds"] > 0
    saved = b"".join(
        w.tobytes() for w in keras.saving.load_model(run / "model.keras").get_weights()
    )
    assert record["weights_sha256"] == hashlib.sha256(saved).hexdigest()
    assert [row["step"] for row in read_metric_rows(run)] == [4, 7]
    assert read_metric_rows(run)[-1]["val_accuracy"] == record["val_accuracy"]
    assert [path.name[-5] for path in checkpoints.list_checkpoints(run)] == ["5", "6", "7"]
    assert (run / "recipe.py").read_text() == LINEAR_RECIPE
    [log] = (run / "tensorboard").iterdir()
    logged = [v.simple_value for e in read_events(log) for v in e.summary.value if v.tag == "loss"]
    assert logged == [np.float32(row["loss"]) for row in read_metric_rows(run)]
    assert trainer.run(linear_recipe).path == Path("runs/net-002")


def test_finished_run_is_never_modified_or_replaced(linear_recipe):
    trainer.run(linear_recipe, out="run")
    before = snapshot_directory("run")
    write_recipe("# a comment changes nothing\n" + LINEAR_RECIPE)
    assert invoke_trainer("run", linear_recipe, "--out=run").exit_code == 0
    assert invoke_trainer("resume", "run").exit_code == 0
    datatools.convert(
        "cifar10", files_from=write_files("more", build_cifar10_files(6)), out="other"
    )
    for options, reason in [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"overrides": {"schedule.base": 1}}, "schedule.base was 0.1 and is now 1.0"),
        ({"precision": "bfloat16"}, 'precision was "float32"'),
        ({"data": "other"}, "the train split of cifar10 has other records"),
    ]:
        with pytest.raises(RunError, match=reason):
            trainer.run(linear_recipe, out="run", **options)
    changed = write_recipe(LINEAR_RECIPE.replace('"zeros"', '"ones"'))
    with pytest.raises(RunError, match="code has changed"):
        trainer.run(changed, out="run")
    with pytest.raises(RunError, match="other layers"):
        trainer.run(trainer.load(changed), out="run")
    assert snapshot_directory("run") == before


def test_locked_or_conflicting_directory_is_rejected(linear_recipe):
    with filesystem.lock_directory(Path("busy")):
        assert (
            "another process is writing busy"
            in invoke_trainer("run", linear_recipe, "--out=busy").stderr
        )
    before = snapshot_directory(write_files("mine", {"model.keras": b"precious"}))
    assert "not part of a run" in invoke_trainer("run", linear_recipe, "--out=mine").stderr
    assert snapshot_directory("mine") == before
