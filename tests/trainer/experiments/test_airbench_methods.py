"""A run that combines the methods of the shipped `*_fast` recipes, through to its exports."""

import json
import zipfile
from dataclasses import replace

import keras
import numpy as np
import pytest

import trainer
from tests.support.recipes import log_softmax
from tests.support.training import read_split_arrays, write_recipe
from trainer import RecipeError

AIRBENCH_RECIPE = """
import keras
from keras import layers
from trainer import AlternatingFlip, Identity, Linear, Muon, Normalize, Recipe, Whitening

def net(shape, classes, activation="linear"):
    stack = keras.Sequential([
        keras.Input(shape), layers.Conv2D(6, 2, 4, activation="relu", trainable=False),
        layers.Conv2D(8, 3, 2), layers.Flatten(), layers.Dense(classes, activation=activation),
    ])
    return keras.Model(stack.inputs[0], stack.outputs[0])

recipe = Recipe(
    data="cifar10", model=net, transforms=[Normalize(), AlternatingFlip()],
    initializers=[Whitening(), Identity()], optimizer=Muon(others_lr_mult=0.1),
    schedule=Linear(0.1), label_smoothing=0.2, test_flips=True,
    batch_size=8, steps=8, checkpoint_every=3,
)
"""


@pytest.mark.parametrize(
    ("activation", "export_formats"),
    [("linear", ["keras", "onnx", "litert"]), ("softmax", ["savedmodel"])],
)
def test_run_eval_and_exports_all_apply_test_flips(data, activation, export_formats):
    run = trainer.run(write_recipe(AIRBENCH_RECIPE), overrides={"model.activation": activation})
    images, labels = read_split_arrays(data, "test")
    inputs = (images - np.float32(data.manifest.mean)) / np.float32(data.manifest.std)
    model = keras.saving.load_model(run.path / "model.keras")
    outputs = [model(view).numpy() for view in (inputs, inputs[:, :, ::-1])]
    logits = np.log(outputs) if activation == "softmax" else outputs
    expected = np.exp(log_softmax(np.mean(logits, 0)))
    classifier = trainer.open_model(run.path)
    for use_compiled in (False, True):
        actual = classifier.compute_probabilities(images, use_compiled=use_compiled)
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    accuracy = np.mean(expected.argmax(1) == labels)
    assert run.test_accuracy == trainer.evaluate(run.path).accuracy == pytest.approx(accuracy)
    for export_format in export_formats:  # `export` raises unless it matches the classifier
        trainer.export(run.path, format=export_format, out=f"exported.{export_format}")
    with pytest.raises(RecipeError, match="cannot express test_flips"):
        trainer.export(run.path, format="caffe", out="caffe")


def test_run_records_settings_resumes_and_saves_plain_keras_model(data):
    run = trainer.run(write_recipe(AIRBENCH_RECIPE), overrides={"test_flips": False})
    recorded = json.loads((run.path / "run.json").read_text())["recipe"]
    assert recorded["initializers"][0] == {"type": "Whitening", "images": 5_000, "epsilon": 5e-4}
    assert (recorded["optimizer"]["type"], recorded["label_smoothing"]) == ("Muon", 0.2)
    assert b"trainer" not in zipfile.ZipFile(run.path / "model.keras").read("config.json")
    trainer.export(run.path, format="caffe", out="caffe")
    replace(run, status="running").save()
    for path in sorted((run.path / "checkpoints").iterdir())[1:]:
        path.unlink()
    assert trainer.resume(run.path).weights_sha256 == run.weights_sha256
