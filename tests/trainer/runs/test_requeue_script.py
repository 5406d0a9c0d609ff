"""The Slurm batch script in docs/gpus.md."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import trainer
from tests.support.training import (
    LINEAR_RECIPE,
    write_recipe,
)

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("status", ["interrupted", "finished", "diverged"])
def test_documented_batch_script_requeues_only_an_interrupted_run(status, data):
    run = trainer.run(write_recipe(LINEAR_RECIPE), out="runs/big", steps=1)
    replace(run, status=status).save()
    script = re.search(r"#!/bin/bash\n[^`]+", (ROOT / "docs/gpus.md").read_text())[0]
    mocks = 'srun() { :; }; scontrol() { echo "$@"; }; SLURM_JOB_ID=7\n'
    output = subprocess.check_output(["bash", "-c", mocks + script], text=True)
    assert output == ("requeue 7\n" if status == "interrupted" else "")
