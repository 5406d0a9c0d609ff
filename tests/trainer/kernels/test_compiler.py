"""The kernels' cache on disk."""

from pathlib import Path
from unittest import mock

import pytest

from trainer.kernels.native import compiler, pointwise


def get_code():
    return compiler.get_object_code(pointwise.reduce_gradient_sums, pointwise.Reduction, "name")


@pytest.fixture(autouse=True)
def compile_spy(monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    with mock.patch.object(compiler, "_compile_kernel", wraps=compiler._compile_kernel) as spy:
        yield spy


def test_kernel_is_loaded_from_the_cache_and_replaced_if_damaged(compile_spy, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CACHE", "cache")
    assert get_code() == get_code()
    assert compile_spy.call_count == 1
    [entry] = Path("cache").rglob("name")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert get_code() == get_code()
    assert compile_spy.call_count == 2


def test_nothing_is_written_if_the_cache_is_disabled(monkeypatch):
    monkeypatch.setenv("DEMITASSE_CACHE", "")
    monkeypatch.setenv("XDG_CACHE_HOME", "home")
    assert b"name" in get_code()
    assert not list(Path().iterdir())
