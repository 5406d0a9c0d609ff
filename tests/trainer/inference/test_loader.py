"""An invalid model, option or input is reported in a message that names it."""

import shutil
from pathlib import Path

import pytest

import trainer
from tests.support.inference_project import DEPLOY_OPTIONS
from tests.support.prototxt import write_file
from tests.support.training import invoke_trainer

pytestmark = pytest.mark.usefixtures("in_inference_project")

PREDICT_DEPLOY = "predict deploy.prototxt photos"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (PREDICT_DEPLOY, "pass --weights"),
        (f"{PREDICT_DEPLOY} --weights solver/model.caffemodel", "does not hold its preprocessing"),
        (f"{PREDICT_DEPLOY} --weights solver/model.caffemodel --scale 1", "RGB or BGR"),
        ("predict lenet photos --scale 2", "--scale is for a prototxt"),
        ("predict lenet classes.txt", "classes.txt is not an image"),
        ("predict lenet absent.png", "absent.png does not exist"),
        ("eval solver --split train", "its test database"),
        ("eval lenet/best.keras", "not a model that a run wrote"),
        ("eval solver.prototxt --weights solver/model.caffemodel", "If it is a solver"),
        ("eval custom", "pass --trust-recipe"),
        ("eval lenet --split val", 'no "val" split'),
        ("export lenet --format keras --out lenet/model.keras", "belongs to a run"),
        ("export lenet --format savedmodel --out photos", "the export may not replace"),
    ],
)
def test_invalid_arguments_exit_with_error_message(arguments, message):
    result = invoke_trainer(*arguments.split())
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_label_file_of_wrong_length_is_rejected(tmp_path):
    label_file = write_file(tmp_path / "labels.txt", "background\ncat\ndog\nship")
    with pytest.raises(trainer.RecipeError, match="4 names, but the net has 3 outputs"):
        trainer.open_model("deploy.prototxt", labels=label_file, **DEPLOY_OPTIONS)


@pytest.mark.parametrize(
    "corrupt",
    [lambda content: content[:1000], lambda content: content[:900_000] + b"!!" + content[900_002:]],
    ids=["truncated", "overwritten"],
)
def test_corrupt_model_file_is_reported(corrupt, tmp_path):
    model_file = Path(shutil.copytree("lenet", tmp_path / "run"), "model.keras")
    model_file.write_bytes(corrupt(model_file.read_bytes()))
    assert "model.keras is damaged" in invoke_trainer("eval", model_file.parent).stderr
