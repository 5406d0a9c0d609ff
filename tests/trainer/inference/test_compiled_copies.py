"""`predict` on a run uses a LiteRT copy of its model, which never changes the result."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import trainer
from datatools.utils import filesystem
from tests.support.targets import create_target_dataset, create_target_recipe
from trainer.engines.tensorflow import litert_conversion
from trainer.inference import compiled_copies

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
COPY = Path("run/.compiled/model.keras.zip")


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compiled")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        trainer.run(
            create_target_recipe(steps=2), data=create_target_dataset("class").path, out="run"
        )
    return directory / "run"


@pytest.fixture
def conversions(trained_run, monkeypatch):
    """Copy the run to `run`, and list the models that are converted."""
    shutil.copytree(trained_run, "run")
    models, convert = [], litert_conversion.convert_for_single_samples
    monkeypatch.setattr(
        litert_conversion,
        "convert_for_single_samples",
        lambda model: models.append(model) or convert(model),
    )
    return models


def predict_probabilities(model):
    return np.array([prediction.probabilities for prediction in trainer.predict(model, IMAGES)])


def assert_agrees_with_keras():
    expected = predict_probabilities(trainer.open_model("run"))
    np.testing.assert_allclose(predict_probabilities("run"), expected, atol=1e-5)


def test_copy_is_built_once_and_needs_no_tensorflow(conversions):
    first = predict_probabilities("run")
    assert_agrees_with_keras()
    assert len(conversions) == 1
    np.save("images.npy", IMAGES)
    script = """
import json, sys, numpy, trainer
rows = [row.probabilities.tolist() for row in trainer.predict("run", numpy.load("images.npy"))]
print(json.dumps([rows, sorted({"keras", "tensorflow"} & sys.modules.keys())]))
"""
    output = subprocess.check_output([sys.executable, "-c", script])
    assert json.loads(output) == [first.tolist(), []]


def test_stale_or_damaged_copy_is_rebuilt(conversions):
    first = predict_probabilities("run")
    content = bytearray(COPY.read_bytes())
    content[len(content) // 2] ^= 1
    COPY.write_bytes(content)
    COPY.with_name(".partial-1-model.keras.zip").write_bytes(b"from a killed process")
    np.testing.assert_array_equal(predict_probabilities("run"), first)
    assert list(COPY.parent.iterdir()) == [COPY]

    network = trainer.open_model("run").network
    network.set_weights([-weight for weight in network.get_weights()])
    network.save("run/model.keras")
    np.testing.assert_allclose(predict_probabilities("run"), first[:, ::-1], atol=1e-5)
    assert len(conversions) == 3


def test_read_only_run_uses_keras(conversions, monkeypatch):
    def deny_access(directory):
        raise PermissionError(directory)

    monkeypatch.setattr(filesystem, "lock_directory", deny_access)  # root ignores a file's mode
    assert_agrees_with_keras()
    assert not conversions and not COPY.parent.exists()


def test_failed_conversion_uses_keras_and_is_not_repeated(conversions, monkeypatch):
    monkeypatch.setattr(litert_conversion, "convert_for_single_samples", conversions.append)
    assert_agrees_with_keras()
    assert_agrees_with_keras()
    assert len(conversions) == 1


def test_only_a_long_run_compiles_its_model(conversions):
    run, network = trainer.open_run("run"), trainer.open_model("run").network
    compiled_copies.compile_after_training(run, network, elapsed_seconds=10)
    compiled_copies.compile_after_training(replace(run, status="interrupted"), network, 1000)
    assert not COPY.parent.exists()
    compiled_copies.compile_after_training(run, network, elapsed_seconds=1000)
    assert COPY.exists()


@pytest.mark.usefixtures("in_inference_project")
@pytest.mark.parametrize(("name", "has_copy"), [("solver", True), ("custom", False)])
def test_solver_has_a_copy_and_custom_code_has_none(name, has_copy):
    models = (trainer.open_model(name, trust_recipe=True), {}), (name, {"trust_recipe": True})
    [expected], [actual] = (
        trainer.predict(x, "photos/0/1.png", **options) for x, options in models
    )
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-5)
    assert Path(name, ".compiled").exists() == has_copy
