"""Each format's file gives the results of `predict` in the format's own runtime."""

import json
import subprocess
import sys
import zipfile

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import datatools
import trainer
from tests.support.inference_project import DEPLOY_OPTIONS
from tests.support.prototxt import write_file
from tests.support.training import invoke_trainer, read_split_arrays
from trainer.inference.export import api, writers


def read_archived_classes(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("demitasse.json"))["classes"]


def run_keras(path, images):
    return keras.saving.load_model(path)(images), read_archived_classes(path)


def run_saved_model(path, images):
    metadata = json.loads((path / "assets.extra/demitasse.json").read_text())
    loaded_model = tf.saved_model.load(str(path))
    outputs = loaded_model.signatures["serving_default"](images=images)
    return outputs["probabilities"], metadata["classes"]


def run_onnx(path, images):
    session = onnxruntime.InferenceSession(path)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    return session.run(None, {"images": images})[0], classes


def run_litert(path, images):
    outputs = Interpreter(str(path)).get_signature_runner()(images=images)
    return outputs["probabilities"], read_archived_classes(path)


RUNTIMES = {
    "keras": run_keras,
    "savedmodel": run_saved_model,
    "onnx": run_onnx,
    "litert": run_litert,
}
DATASET_PATHS = {
    "lenet": "data/mnist-sample",
    "resnet20": "data/cifar10",
    "bgr": "data/photos",
    "deploy.prototxt": "data/photos",
}


@pytest.mark.parametrize("format", RUNTIMES)
@pytest.mark.parametrize("model", DATASET_PATHS)
def test_export_matches_predict_in_its_runtime(in_inference_project, model, format, tmp_path):
    is_caffe = model.endswith(".prototxt")
    options = DEPLOY_OPTIONS if is_caffe else {}
    [path] = trainer.export(model, format=format, out=tmp_path / f"model.{format}", **options)
    dataset = datatools.open_dataset(DATASET_PATHS[model])
    images = read_split_arrays(dataset, "test")[0][:5]
    expected = [row.probabilities for row in trainer.predict(model, images, **options)]
    actual, classes = RUNTIMES[format](path, images[..., ::-1].copy() if is_caffe else images)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert classes == list(dataset.manifest.classes)


def test_export_with_wrong_outputs_is_discarded(in_inference_project, monkeypatch, tmp_path):
    target = write_file(tmp_path / "model.keras", "earlier")
    monkeypatch.setattr(
        writers, "_write_keras_archive", lambda *_: lambda images: np.zeros((len(images), 10))
    )
    with pytest.raises(trainer.RunError, match="not kept"):
        trainer.export("lenet", format="keras", out=target)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_missing_requirement_is_reported_in_one_line(in_inference_project, monkeypatch):
    monkeypatch.setattr(api, "find_spec", lambda name: None)
    result = invoke_trainer("export", "lenet", "--format=onnx", "--out=m.onnx")
    assert result.stderr.count("\n") == 1


def test_registry_imports_no_heavy_library():
    script = "import sys, trainer.inference.export.formats; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert not {"numpy", "keras", "tensorflow", "google.protobuf"} & set(output.split())
