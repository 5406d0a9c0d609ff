"""Digests of a recipe's code, and of the values that it reads."""

import ast
import hashlib
import linecache
from pathlib import Path

import cloudpickle
import pytest

from tests.support.training import write_recipe
from trainer.config import loader
from trainer.config.code_digests import digest_recipe_code
from trainer.runs import diff
from trainer.utils.source_digests import get_cell_sources

HEADER = """
import argparse, dataclasses, functools, logging, pathlib, threading, types
import keras, numpy as np
from trainer import SGD, Recipe
optimizer, schedule, model = SGD(), None, lambda shape, classes: None
"""
FOOTER = "\nrecipe = Recipe(data='x', model=model, optimizer=optimizer, schedule=schedule, batch_size=1, steps=1)"  # noqa: E501

# Each is run with VALUE replaced by 1 and by 2. The second item is the name of the difference.
VARIATIONS = [
    ("schedule = lambda t, n: VALUE", "schedule"),
    ("other, schedule = lambda t, n: 0, lambda t, n: VALUE", "schedule"),
    ("schedule = (lambda: lambda t, n: VALUE)()", "schedule"),
    ("RATE = VALUE\ndef schedule(t, n): return RATE", "schedule.RATE"),
    ("R = [VALUE]\ndef schedule(t, n): return sum(R[0] for _ in 'ab')", "schedule.R"),
    ("def make(rate): return lambda t, n: rate\nschedule = make(VALUE)", "schedule.rate"),
    ("def f(t): return f(t - 1) if t else VALUE\nschedule = lambda t, n: f(t)", "schedule.f"),
    ("@functools.cache\ndef schedule(t, n): return VALUE", "schedule"),
    ("schedule = functools.partial(lambda a, t, n: a, VALUE)", "schedule.args"),
    ("def schedule(t, n, table={VALUE}): return 0", "schedule.table"),
    ("T = np.zeros(9999); T[5000] = VALUE\nschedule = lambda t, n: T[t]", "schedule.T"),
    ("a = argparse.Namespace(lr=VALUE)\nschedule = lambda t, n: a.lr", "schedule.a.lr"),
    ("g = np.random.default_rng(VALUE)\nschedule = lambda t, n: g.random()", "schedule.g"),
    ("f = [np.sin, np.cos][VALUE - 1]\nschedule = lambda t, n: f(t)", "schedule.f"),
    (
        "class S:\n def __init__(s, r): s.r = r\n def __call__(s, t, n): return s.r\n"
        "schedule = S(VALUE)",
        "schedule",
    ),
    (
        "@dataclasses.dataclass\nclass S:\n def __call__(s, t, n): return VALUE\nschedule = S()",
        "schedule.S.__call__",
    ),
    ("class S:\n r = VALUE\n def get(s, t, n): return s.r\nschedule = S().get", "schedule"),
    (
        "decay = keras.optimizers.schedules.CosineDecay(0.1, VALUE)\n"
        "schedule = lambda t, n: decay(t)",
        "schedule.decay",
    ),
    (
        "class S(keras.optimizers.schedules.LearningRateSchedule):\n"
        " def __call__(s, t): return VALUE\n def get_config(s): return {}\n"
        "optimizer = keras.optimizers.SGD(S())",
        "optimizer.learning_rate.S.__call__",
    ),
    (
        "optimizer = keras.optimizers.AdamW()\n"
        "optimizer.exclude_from_weight_decay(var_names=['bVALUE'])",
        "optimizer.exclude_from_weight_decay",
    ),
    (
        "class L(keras.Layer):\n def call(s, x): return x * VALUE\n"
        "model, schedule = lambda shape, classes: L(), lambda t, n: 0",
        "model.L.call",
    ),
]


def execute_cell(source):
    """As a notebook does: the code has no file, and its text is only in `linecache`."""
    source = HEADER + source + FOOTER
    name = f"<cell-{hashlib.sha256(source.encode()).hexdigest()}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    namespace = {"__name__": "__main__"}
    for statement in ast.parse(source).body:
        exec(compile(ast.Module([statement], []), name, "exec"), namespace)
    return namespace["recipe"]


def list_changed_names(first, second):
    digests = (digest_recipe_code(recipe, None, get_cell_sources()) for recipe in (first, second))
    return diff.list_changed_code_names(*digests)


@pytest.mark.parametrize(("source", "name"), VARIATIONS)
def test_edit_is_reported_by_name_and_identical_code_is_not(source, name):
    first, edited = (execute_cell(source.replace("VALUE", value)) for value in "12")
    repeated = execute_cell("# moved down a line\n" + source.replace("VALUE", "1"))
    assert list_changed_names(first, edited) == [name]
    assert list_changed_names(first, repeated) == []
    if "optimizer" not in name and "cache" not in source:  # those do not survive pickling
        assert list_changed_names(first, cloudpickle.loads(cloudpickle.dumps(first))) == []


def test_values_that_do_not_affect_the_code_are_ignored():
    source = """
options = argparse.Namespace(lr=0.1, verbose=VALUE)
logger, lock, unused = logging.getLogger("x"), threading.Lock(), VALUE
history, unseeded = [VALUE], np.random.default_rng()
def schedule(t, n):
    history.append(unseeded.random())
    with lock:
        logger.info("step")
    return options.lr
"""
    assert not list_changed_names(*(execute_cell(source.replace("VALUE", v)) for v in "12"))


def test_path_relative_to_recipe_has_same_digest_after_move():
    source = HEADER + "HERE = pathlib.Path(__file__).parent\nschedule = lambda t, n: HERE" + FOOTER
    for directory in ("before", "after"):
        Path(directory).mkdir()
        write_recipe(source, f"{directory}/net.py")
    assert not list_changed_names(loader.load("before/net.py"), loader.load("after/net.py"))
