"""Multi-worker runs: failures, interrupts and mismatched workers."""

import signal
import socket
import subprocess
from pathlib import Path

import pytest

import trainer
from tests.support.training import (
    LINEAR_RECIPE,
    STOCHASTIC_RECIPE,
    assert_same_run,
    start_trainer_process,
    wait_for_step,
    write_recipe,
)
from tests.support.workers import (
    find_free_addresses,
    format_tf_config,
    run_script_on_workers,
    start_cluster,
    wait_for_workers,
)
from trainer import RunError

OVERRIDES = {"steps": 400, "checkpoint_every": 7, "eval_every": 100, "log_every": 50}


def test_killed_worker_stops_the_other_and_both_resume_exactly(data):
    options = [f"--set={key}={value}" for key, value in OVERRIDES.items()]
    command = ["-m", "trainer", "run", write_recipe(STOCHASTIC_RECIPE), "--out=broken", *options]
    for killed_index in (1, 0):
        step = trainer.open_run("broken").step if Path("broken").exists() else 0
        with start_cluster(command, command) as workers:
            wait_for_step(workers[0], "broken", step + 20)
            workers[killed_index].kill()
            exit_code, stderr = wait_for_workers(workers)[1 - killed_index]
        assert exit_code == 1
        assert "another worker has stopped" in stderr.splitlines()[-1]
        assert "Traceback" not in stderr

    with start_cluster(*[["-m", "trainer", "resume", "broken"]] * 2) as workers:
        wait_for_step(workers[0], "broken", trainer.open_run("broken").step + 20)
        workers[1].send_signal(signal.SIGTERM)  # which stops both, at one step
        for exit_code, stderr in wait_for_workers(workers):
            assert exit_code == 1
            assert "start the same command on all 2 workers" in stderr
    assert trainer.open_run("broken").status == "interrupted"

    # The second worker has its own directory, as on a machine that shares no disk.
    script = f"""
import os, shutil, sys, trainer
if sys.argv[1] == "elsewhere":
    shutil.copytree("data", "elsewhere/data")
    shutil.copy("net.py", "elsewhere")
    os.chdir("elsewhere")
for out in ("broken", "unbroken"):
    assert trainer.run("net.py", out=out, overrides={OVERRIDES!r}).status == "finished"
"""
    run_script_on_workers(script, "here", "elsewhere")
    assert_same_run("broken", "unbroken")
    assert {path.name for path in Path("elsewhere").iterdir()} == {"data", "net.py"}
    with pytest.raises(RunError, match="a run of 2 workers"):
        trainer.run("net.py", out="broken", overrides=OVERRIDES)


def test_mismatched_workers_are_rejected_and_matching_workers_stop_early_together(data):
    write_recipe(STOCHASTIC_RECIPE)
    script = """
import sys, pytest, trainer
other = sys.argv[1] == "other"
for options, message in (
    ({"seed": int(other)}, "seed is 0 on the chief and 1 there"),
    ({"data": "mnist-sample" if other else "cifar10"}, "train split of mnist-sample has other"),
    ({"precision": "bfloat16" if other else "float32"}, 'precision is "float32" on the chief'),
):
    with pytest.raises(trainer.RunError, match="worker 1 does not have .*" + message):
        trainer.run("net.py", out="refused", **options)
early = {"validation": 0.2, "patience": 1, "eval_every": 1, "schedule.base": 1.0}
assert trainer.run("net.py", out="early", overrides=early).step < 40
"""
    run_script_on_workers(script, "chief", "other")
    assert not Path("refused").exists()
    early = trainer.open_run("early")
    assert early.test_accuracy == trainer.evaluate(early.path, trust_recipe=True).accuracy


def test_port_in_use_exits_with_its_address(data, monkeypatch):
    addresses = find_free_addresses(2)
    monkeypatch.setenv("TF_CONFIG", format_tf_config(addresses, 0))
    with socket.create_server(("127.0.0.1", int(addresses[0].partition(":")[2]))):
        [(exit_code, stderr)] = wait_for_workers(
            [start_trainer_process("run", write_recipe(STOCHASTIC_RECIPE))]
        )
    assert (exit_code, f"cannot listen at {addresses[0]}" in stderr) == (1, True)


def test_ctrl_c_ends_the_wait_for_other_workers(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", format_tf_config(find_free_addresses(2), 0))
    with start_trainer_process("run", write_recipe(LINEAR_RECIPE)) as worker:
        try:
            assert "waiting for the others" in worker.stderr.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                worker.wait(1)
            worker.send_signal(signal.SIGINT)
            assert worker.wait(30) == -signal.SIGINT
        finally:
            worker.kill()
