"""The feature cache's integrity and bounds."""

import os
import sqlite3
from contextlib import closing

import pytest

from trainer.engines.features.cache import FeatureCache
from trainer.errors import RunError


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CACHE", str(tmp_path))


def test_values_are_shared_by_model_key():
    assert FeatureCache("a").write_values({b"1": b"one"})
    assert FeatureCache("a").read_values([b"1", b"2"]) == {b"1": b"one"}
    assert FeatureCache("b").read_values([b"1"]) == {}


def test_damaged_value_or_file_is_a_miss():
    cache = FeatureCache("a")
    cache.write_values({b"1": b"one", b"2": b"two"})
    with closing(sqlite3.connect(cache.get_path(".sqlite"))) as connection, connection:
        connection.execute("UPDATE features SET value = ? WHERE key = ?", (b"owe", b"1"))
    assert cache.read_values([b"1", b"2"]) == {b"2": b"two"}
    cache.get_path(".sqlite").write_bytes(b"not a database" * 100)
    assert cache.read_values([b"2"]) == {}
    assert cache.write_values({b"2": b"two"})


def test_least_recently_used_model_is_evicted_at_the_limit(monkeypatch):
    monkeypatch.setenv("DEMITASSE_FEATURE_CACHE_GB", "0.001")
    value = bytes(400_000)
    for age, key in enumerate("abc"):
        cache = FeatureCache(key)
        assert cache.write_values({b"1": value})
        os.utime(cache.get_path(".sqlite"), (age, age))
    assert sorted(path.stem for path in cache.get_path("").parent.iterdir()) == ["b", "c"]
    assert cache.write_values({b"2": value})
    assert not cache.write_values({b"3": value})
    assert cache.read_values([b"1", b"2", b"3"]).keys() == {b"1", b"2"}


def test_invalid_limit_is_named(monkeypatch):
    monkeypatch.setenv("DEMITASSE_FEATURE_CACHE_GB", "many")
    with pytest.raises(RunError, match=r'DEMITASSE_FEATURE_CACHE_GB .* not "many"'):
        FeatureCache("a")
