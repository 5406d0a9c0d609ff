"""Stopping a run in a child process, in a way that works on Windows."""

import os

import pytest

import trainer
from tests.support.training import (
    LINEAR_RECIPE,
    write_recipe,
)
from trainer.experiments import process


def test_isolated_run_is_stopped_without_os_kill(data, monkeypatch):
    monkeypatch.setattr(os, "kill", lambda *_: pytest.fail("on Windows, os.kill terminates"))
    monkeypatch.setattr(process.startup, "start_runtime", lambda runtime: None)
    stop_parent = f"""
import os, signal
def schedule(step, steps):
    if step == 0 and os.getpid() != {os.getpid()}:
        os.kill({os.getpid()}, signal.SIGTERM)
    return 0.1
"""
    source = stop_parent + LINEAR_RECIPE.replace("Constant(0.1)", "schedule")
    with pytest.raises(trainer.Interrupted):
        trainer.run(write_recipe(source), out="run", steps=1_000_000)
    assert trainer.open_run("run").status == "interrupted"
