"""Reading and writing `run.json`."""

import json
from pathlib import Path

import pytest

import trainer
from tests.support.data import write_files
from tests.support.training import LINEAR_RECIPE, invoke_trainer, write_recipe
from trainer import RunError


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "is not a run"), (b"{", "is damaged"), (b'{"format": 9}', "needs a later demitasse")],
)
def test_resume_of_invalid_record_exits_with_error_message(content, message):
    write_files("run", {"run.json": content} if content else {})
    result = invoke_trainer("resume", "run")
    assert result.exit_code == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("section", "key", "value", "message"),
    [
        ("engine", "threads", "2", '"engine.threads" is "2", but must have the type int'),
        ("data", "classes", "abc", '"data.classes" is "abc", but must have the type list'),
        ("data", "shape", [8, None, 3], '"data.shape.1" is null, but must have the type int'),
        ("data", "fingerprints", {}, 'the key "data.fingerprints.train" is missing'),
        ("data", "fit", "stretch", '"data.fit" is invalid'),
    ],
)
def test_invalid_value_is_reported_with_its_key(data, section, key, value, message):
    record = trainer.run(write_recipe(LINEAR_RECIPE), steps=1, out="run").to_json()
    record[section][key] = value
    Path("run/run.json").write_text(json.dumps(record))
    with pytest.raises(RunError, match=message):
        trainer.open_run("run")


def test_sections_are_typed_and_equal_their_json(data):
    trainer.run(write_recipe(LINEAR_RECIPE), steps=1, out="run")
    content, run = Path("run/run.json").read_text(), trainer.open_run("run")
    assert (run.engine.workers, run.dataset.shape, run.recipe.steps) == (1, [32, 32, 3], 1)
    for section in ("recipe", "data", "engine"):
        assert json.dumps(getattr(run, section)) == json.dumps(json.loads(content)[section])
    run.save()
    assert Path("run/run.json").read_text() == content
