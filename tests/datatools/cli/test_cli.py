import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.data import run_datatools_cli


def test_list_prints_the_catalog():
    entries = json.loads(run_datatools_cli("list", "--json").stdout)
    classes = {entry["name"]: len(entry["classes"]) for entry in entries}
    ten_class_names = ["mnist", "fashion-mnist", "kmnist", "cifar10", "mnist-sample"]
    assert classes == dict.fromkeys(ten_class_names, 10) | {"cifar100": 100}
    assert "60,000  10,000" in run_datatools_cli("list").stdout


def test_convert_and_info_use_datatools_root(monkeypatch):
    monkeypatch.setenv("DATATOOLS_ROOT", "elsewhere")
    assert run_datatools_cli("convert", "mnist-sample").exit_code == 0
    assert Path("elsewhere/mnist-sample/mnist-sample_train_lmdb/data.mdb").exists()
    assert "4,000" in run_datatools_cli("info", "mnist-sample").stdout


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        ("fetch minst", 1, '"minst" is not in the catalog'),
        ("info nowhere", 1, "nowhere"),
        ("mean nowhere m.npy", 1, "nowhere is not an LMDB"),
        ("mean nowhere m.txt", 1, "must end in .binaryproto or .npy"),
        ("convert mnist --from nowhere", 1, "nowhere does not exist"),
        ("convert mnist-sample --out file/below", 1, "Not a directory"),
        ("convert", 2, "Missing argument"),
    ],
)
def test_invalid_arguments_exit_with_error_message(arguments, exit_code, message):
    Path("file").touch()
    result = run_datatools_cli(*arguments.split())
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert message in result.stderr


def test_datatools_does_not_import_trainer():
    script = """
import importlib, pkgutil, sys, datatools
for module in pkgutil.walk_packages(datatools.__path__, "datatools."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
print(sorted({"trainer", "keras", "tensorflow"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_help_does_not_import_slow_modules():
    script = """
import sys
from datatools.cli import main
main(["--help"], standalone_mode=False)
print(sorted({"logging", "tqdm", "numpy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("[]\n")
