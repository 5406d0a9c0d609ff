"""A second process finds compiled programs, and no state of the cache changes its result."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.training import LINEAR_RECIPE, write_recipe
from trainer.engines.compilation_cache import create_cache_directory
from trainer.engines.runtime import Gpu, Runtime


def train_in_new_process(engine):
    command = [sys.executable, "-m", "trainer", "run", "net.py", f"--engine={engine}", "--json"]
    return json.loads(subprocess.check_output([*command, "--tuning=gpu"]))["weights_sha256"]


def list_entries():
    paths = [*Path("cache").rglob("*.pb"), *Path("cache").rglob("*-cache")]
    return {path: path.stat().st_mtime_ns for path in paths}


@pytest.mark.parametrize("engine", ["tensorflow", "jax"])
def test_cache_is_reused_and_survives_truncation(engine, data, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CACHE", "cache")
    write_recipe(LINEAR_RECIPE)
    expected, entries = train_in_new_process(engine), list_entries()
    assert entries
    assert train_in_new_process(engine) == expected
    assert list_entries() == entries
    for path in entries:
        path.write_bytes(path.read_bytes()[:100])
    assert train_in_new_process(engine) == expected


def test_cache_directory_depends_on_threads_and_gpu(monkeypatch):
    monkeypatch.setenv("DEMITASSE_CACHE", "cache")
    runtimes = [Runtime(1, True), Runtime(2, True), Runtime(2, True, gpu=Gpu("T4", (7, 5)))]
    assert len({create_cache_directory("jaxlib", runtime) for runtime in runtimes}) == 3


@pytest.mark.parametrize("root", ["", "file/cache"])
def test_disabled_or_unwritable_cache_is_skipped(root, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("DEMITASSE_CACHE", root)
    assert create_cache_directory("jaxlib", Runtime(2, True)) is None
