"""`TF_CONFIG` and Slurm's variables."""

import json
import os
import re

import pytest

import trainer
from tests.support.training import (
    LINEAR_RECIPE,
    invoke_trainer,
    write_recipe,
)
from tests.support.workers import (
    format_tf_config,
)
from trainer import RunError
from trainer.engines import cluster_config
from trainer.engines.tensorflow.cluster import resolve_slurm_cluster


@pytest.fixture
def slurm_step(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")


def test_slurm_step_without_cluster_option_is_rejected(slurm_step):
    result = invoke_trainer("run", write_recipe(LINEAR_RECIPE))
    assert result.exit_code == 1
    assert re.search("4 tasks.*--cluster slurm.*--cluster none", result.output)


def test_cluster_none_trains_alone_in_slurm_step(slurm_step, data):
    assert trainer.run(write_recipe(LINEAR_RECIPE), cluster="none").engine["workers"] == 1


def test_pty_shell_is_not_a_cluster(slurm_step, monkeypatch):
    monkeypatch.setenv("SLURM_PTY_PORT", "40000")
    assert cluster_config.get_worker_count(None) == 1
    monkeypatch.setattr(os, "isatty", lambda descriptor: True)
    with pytest.raises(RunError, match="without --pty"):
        cluster_config.get_worker_count("slurm")
    monkeypatch.setattr(os, "isatty", lambda descriptor: False)  # srun, started from that shell
    assert cluster_config.get_worker_count("slurm") == 4


def test_cluster_slurm_outside_a_step_is_rejected():
    with pytest.raises(RunError, match="Start it with srun"):
        cluster_config.get_worker_count("slurm")


def test_chief_address_is_first(monkeypatch):
    jobs = {"worker": ["b:1", "c:1"], "chief": ["a:1"]}
    monkeypatch.setenv(
        "TF_CONFIG", json.dumps({"cluster": jobs, "task": {"type": "worker", "index": 1}})
    )
    assert cluster_config.parse_tf_config() == cluster_config.ClusterConfig(
        ["a:1", "b:1", "c:1"], 2
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("{'cluster': 1}", "must be JSON"),
        ('{"cluster": {"worker": ["a:1", "b:1"]}}', "must be JSON"),
        ('{"cluster": {"worker": ["a:1"], "ps": ["b:1"]}}', '"ps" job'),
        (format_tf_config(["a:1", "b:1"], 2), "not in its cluster"),
        (format_tf_config(["a:1", "b"], 0), "HOST:PORT"),
        (format_tf_config(["a:1", "a:1"], 0), "unique"),
    ],
)
def test_invalid_tf_config_raises_run_error(monkeypatch, config, message):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(RunError, match=message):
        cluster_config.get_worker_count(None)


def test_slurm_task_index_maps_to_an_address_on_its_node(monkeypatch):
    step = {"STEP_NUM_TASKS": 5, "STEP_NODELIST": "n[9-11]", "STEP_TASKS_PER_NODE": "2(x2),1"}
    step |= {"JOB_ID": 751, "PROCID": 4, "NODEID": 1, "LOCALID": 1}  # in a cyclic distribution
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    addresses = ["n9:20016", "n9:20017", "n10:20016", "n10:20017", "n11:20016"]
    assert cluster_config.get_worker_count("slurm") == 5
    assert resolve_slurm_cluster() == cluster_config.ClusterConfig(addresses, 3)
    monkeypatch.setenv("TF_CONFIG", "{}")
    assert cluster_config.get_worker_count(None) == 1
