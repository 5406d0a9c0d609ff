"""The names that the packages export."""

import inspect
import subprocess
import sys

import pytest

import datatools
import trainer


@pytest.mark.parametrize("package", [datatools, trainer])
def test_public_functions_have_inspectable_signatures(package):
    functions = list(filter(inspect.isfunction, (getattr(package, n) for n in package.__all__)))
    assert functions and all(inspect.signature(function) for function in functions)


def test_no_public_name_imports_keras_before_engine_setup():
    script = """
import sys, trainer
for name in trainer.__all__:
    if not trainer._requires_keras(name):
        getattr(trainer, name)
print("keras" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
