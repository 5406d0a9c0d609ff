"""`eval` and `predict` give an exported file the results of its run, and refuse other files."""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx
import pytest

import trainer
from tests.support.training import invoke_trainer

pytestmark = pytest.mark.usefixtures("in_inference_project")

FILENAMES = {"onnx": "net.onnx", "litert": "net.tflite"}


@pytest.fixture(scope="module")
def exports(inference_project, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exports")
    with chdir(inference_project):
        model = trainer.open_model("bgr")
        for format, filename in FILENAMES.items():
            trainer.export(model, format=format, out=directory / filename)
    return directory


@pytest.mark.parametrize("filename", FILENAMES.values())
def test_file_gives_the_results_of_its_run(exports, filename, tmp_path):
    model, path = trainer.open_model("bgr"), exports / filename
    expected, actual = (trainer.predict(x, "photos") for x in (model, path))
    assert [row.class_name for row in actual] == [row.class_name for row in expected]
    np.testing.assert_allclose(
        *([x.probabilities for x in rows] for rows in (actual, expected)), atol=1e-5
    )
    expected_loss = pytest.approx(trainer.evaluate(model).loss, rel=1e-4)
    assert trainer.evaluate(path).loss == expected_loss

    (tmp_path / "moved").mkdir()
    moved_path = shutil.copy(path, tmp_path / "moved")
    assert "pass --data" in invoke_trainer("eval", moved_path).stderr
    assert trainer.evaluate(moved_path, data="data/photos").loss == expected_loss


def test_export_of_release_0_3_opens(exports, tmp_path):
    model = onnx.load(exports / "net.onnx")
    properties = {"classes": '["a", "b", "c"]', "channels": '"rgb"', "fit": '"crop"'}
    onnx.helper.set_model_props(model, properties)
    onnx.save(model, tmp_path / "old.onnx")
    [expected] = trainer.predict(exports / "net.onnx", "photos/1/1.png")
    [actual] = trainer.predict(tmp_path / "old.onnx", "photos/1/1.png")
    assert (actual.class_name, actual.probability) == ("abc"[expected.label], expected.probability)


def test_files_need_no_tensorflow(exports):
    script = """
import sys, trainer
for path in sys.argv[1:]:
    trainer.evaluate(path), trainer.predict(path, "photos/0/0.png")
print(sorted({"keras", "tensorflow"} & sys.modules.keys()))
"""
    output = subprocess.check_output([sys.executable, "-c", script, *exports.iterdir()], text=True)
    assert output == "[]\n"


def test_foreign_or_damaged_file_is_refused(exports, tmp_path):
    model = onnx.load(exports / "net.onnx")
    del model.metadata_props[:]
    content = (exports / "net.tflite").read_bytes()
    for name, file_content, message in (
        ("foreign.onnx", model.SerializeToString(), "has no Demitasse metadata"),
        ("foreign.tflite", content[: content.rindex(b"PK\3\4")], "has no Demitasse metadata"),
        ("short.tflite", content[:500], "is damaged"),
        ("text.onnx", b"text", "is damaged"),
        ("empty.tflite", b"", "is damaged"),
    ):
        Path(tmp_path, name).write_bytes(file_content)
        assert f"{name} {message}" in invoke_trainer("predict", tmp_path / name, "photos").stderr


def test_file_is_refused_where_its_layers_are_needed(exports, tmp_path):
    path = exports / "net.onnx"
    with pytest.raises(trainer.RunError, match="is an exported file, but `export` needs"):
        trainer.export(path, format="litert", out=tmp_path / "net.tflite")
    with pytest.raises(trainer.RunError, match="is an exported file, but `embed` needs"):
        trainer.compute_embeddings(trainer.open_model(path), "photos")
