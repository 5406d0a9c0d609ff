"""A stored run is continued only with its own recipe, code and data."""

import sys
from dataclasses import replace
from pathlib import Path

import keras
import pytest

import trainer
from tests.support.training import LINEAR_RECIPE, write_recipe
from trainer.experiments.reproduction import traces
from trainer.experiments.reproduction.verdicts import compare_traces
from trainer.runs import diff


def test_recipe_from_script_rejects_changed_schedule_or_setting(data):
    def build_recipe(rate, **changes):
        return replace(linear, schedule=lambda step, steps: rate, **changes)

    linear = replace(trainer.load(write_recipe(LINEAR_RECIPE)), class_weights={"bird": 2})
    run = trainer.run(build_recipe(0.1), out="run")
    assert trainer.run(build_recipe(0.1), out="run") == run
    with pytest.raises(trainer.RunError, match=r"code has changed: schedule\.rate"):
        trainer.run(build_recipe(0.2), out="run")
    with pytest.raises(trainer.RunError, match=r"class_weights\.cat was absent and is now 50"):
        trainer.run(build_recipe(0.1, class_weights={"bird": 2, "cat": 50}), out="run")


def test_changed_imports_preprocessing_and_code_are_reported_as_causes(data, monkeypatch):
    Path("rates.py").write_text("def get_rate(): return 0.1")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(sys.modules, "rates", __import__("rates"))  # loaded before the recipe
    source = "import rates\n" + LINEAR_RECIPE.replace(
        "Constant(0.1)", "lambda t, n: rates.get_rate()"
    )
    run = trainer.run(write_recipe(source))
    del sys.modules["rates"]
    assert list(run.imports) == ["rates.py"]
    trace = traces.read_run_trace(run, 3)
    for change, message in [
        ({"imports": {}}, "rates.py is no longer imported"),
        ({"imports": run.imports | {"more.py": "0"}}, "more.py is a new import"),
        ({"data": trace.data.with_changes(fit="pad")}, "the preprocessing's fit was"),
        ({"data": trace.data.with_changes(bit_depth=12)}, "the preprocessing's bit_depth was"),
        ({"code_digests": run.code_digests | {"schedule": ["0"]}}, "changed: schedule"),
    ]:
        [cause] = compare_traces(trace, replace(trace, **change)).causes
        assert message in cause
    legacy_trace = replace(trace, code_digests=None, imports={})
    assert diff.compare_runs(legacy_trace, trace) == []


def test_global_dtype_policy_sets_precision_and_is_restored(data):
    file = write_recipe(
        f"{LINEAR_RECIPE}\nkeras.mixed_precision.set_global_policy('mixed_bfloat16')"
    )
    assert trainer.run(trainer.load(file)).engine.precision == "bfloat16"
    assert keras.config.dtype_policy().name == "float32"
    with pytest.raises(trainer.RecipeError, match=r"precision is float32, .* asks for bfloat16"):
        trainer.run(file, precision="float32")
