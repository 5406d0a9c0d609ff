"""The `trainer` command: help, errors, `summary` and `new`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import trainer
from tests.support.training import invoke_trainer, write_recipe


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("lenet", 26 * 20 + 501 * 50 + 801 * 500 + 501 * 10),
        ("mlp", 785 * 800 + 801 * 80 + 81 * 10),
    ],
)
def test_summary_counts_parameters(name, parameters):
    summary = json.loads(invoke_trainer("summary", name, "--data=mnist-sample", "--json").stdout)
    assert (
        summary["parameters"]
        == sum(layer["parameters"] for layer in summary["layers"])
        == parameters
    )
    assert summary["layers"][-1]["shape"] == [10]


def test_new_copies_recipe_without_overwriting():
    assert invoke_trainer("new", "mine.py", "--like", "mlp").exit_code == 0
    assert trainer.load("mine.py").batch_size == 32
    assert "mine.py exists" in invoke_trainer("new", "mine.py").stderr
    assert trainer.load("mine.py").batch_size == 32


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        ("lenet --set schedule.bsae=1", 1, "did you mean schedule.base"),
        ("lenet --set lr=1", 1, "did you mean schedule.base"),
        ("lenet --set momentum=1", 1, "did you mean optimizer.momentum"),
        ("lenet --set schedule.base=fast", 1, "schedule.base must be a number, not 'fast'"),
        ("lenet --set schedule.base=-1", 1, "schedule.base must be a number of at least 0"),
        ("lenet --set batch_size=0.5", 1, "batch_size must be an integer of at least 1"),
        ("lenet --set optimizer.nesterov=maybe", 1, "must be true or false"),
        ("lenet --set optimizer=adam", 1, "optimizer must be"),
        ("lenet --set batch_size", 2, "is not KEY=VALUE"),
        ("lenet --steps 1 --epochs 1", 2, "not both"),
        ("lenet --data nowhere", 1, "nowhere"),
        (
            "alexnet",
            1,
            "neither a file nor a shipped recipe (cifar10_fast, cifar10_gpu, finetune, lenet",
        ),
        ("empty.py", 1, "must set `recipe = Recipe(...)`"),
    ],
)
def test_invalid_arguments_exit_with_error_message(arguments, exit_code, message):
    Path("empty.py").touch()
    result = invoke_trainer("run", *arguments.split())
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert message in result.stderr


@pytest.mark.parametrize("statement", ["1 / 0", "open('absent.txt')"])
def test_error_in_recipe_prints_its_traceback(statement):
    result = invoke_trainer("run", write_recipe(f"\n{statement}"))
    assert result.exit_code == 1
    assert result.stderr.splitlines()[1].endswith('net.py", line 2, in <module>')


def test_every_help_has_example_and_imports_no_heavy_library():
    script = """
import sys, click.testing, datatools.cli, trainer.cli
for program in (datatools.cli.main, trainer.cli.main):
    for command in ([], *([name] for name in program.commands)):
        assert "Example" in click.testing.CliRunner().invoke(program, [*command, "--help"]).stdout
print(sorted({"keras", "tensorflow", "numpy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
