"""Recipe files and their local modules."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import trainer
from tests.support.data import write_files
from tests.support.training import LINEAR_RECIPE, write_recipe


def test_run_stores_copies_of_local_modules(data):
    def write_local_module(factor):
        write_files("project", {"parts/scaling.py": f"scale = lambda x: x * {factor}".encode()})

    write_local_module(1)
    source = LINEAR_RECIPE.replace("Constant(0.1)", "lambda step, steps: scale(0.1)")
    file = write_recipe(f"from parts.scaling import scale\n{source}", "project/net.py")
    run = trainer.run(file, out="run")
    assert list(run.imports) == ["parts/scaling.py"]
    write_local_module(2)
    with pytest.raises(trainer.RunError, match="has changed: parts/scaling"):
        trainer.run(file, out="run")
    assert trainer.run(file).weights_sha256 != run.weights_sha256
    replace(run, status="running").save()
    shutil.rmtree("run/checkpoints")
    assert trainer.resume("run").weights_sha256 == run.weights_sha256


def test_import_digests_are_computed_from_stored_copies(data):
    Path("words.py").write_text("""rate = float(f"{'0.1'}")""")
    file = write_recipe(f"import words\n{LINEAR_RECIPE}")
    run = trainer.run(file, out="run")
    # Python 3.13 writes that line back with single quotes throughout, and 3.14 with both kinds.
    digest = hashlib.sha256(b"rate = float(f'{'0.1'}')").hexdigest()
    assert run.imports["words.py"] != digest
    stopped = replace(run, status="running", imports={"words.py": digest})
    stopped.save()
    assert trainer.resume("run").weights_sha256 == run.weights_sha256
    replace(stopped, versions=run.versions.with_changes(python="3.13.0")).save()
    assert trainer.resume("run").weights_sha256 == run.weights_sha256
    Path("words.py").write_text("rate = 0.2")
    with pytest.raises(trainer.RunError, match="has changed: words"):
        trainer.run(file, out="run")


def test_recipe_imported_from_module_is_copied_into_run(data, monkeypatch):
    write_recipe(LINEAR_RECIPE, "imported_recipe.py")
    monkeypatch.syspath_prepend(Path.cwd())
    run = trainer.run(__import__("imported_recipe").recipe)
    assert (run.path / "recipe.py").read_text() == LINEAR_RECIPE
