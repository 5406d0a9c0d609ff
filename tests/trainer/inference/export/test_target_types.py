"""Exports of runs on tags, on numbers, and on two classes with one output."""

import json
import zipfile

import keras
import numpy as np
import pytest

import trainer
from tests.support.prototxt import assert_close
from tests.support.targets import create_target_dataset, create_target_recipe

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("target_type", "output_count", "activation", "blob_name"),
    [
        ("regression", None, None, "values"),
        ("multilabel", None, None, "prob"),
        ("class", 1, None, "prob"),
        ("class", 1, "sigmoid", "prob"),
    ],
)
def test_exports_give_the_predictions(target_type, output_count, activation, blob_name):
    dataset = create_target_dataset(target_type)
    names = list(dataset.manifest.target.names)
    run = trainer.run(create_target_recipe(output_count, activation, steps=2), data=dataset.path)
    model = trainer.open_model(run.path)
    (expected,) = model.compute_outputs(IMAGES, use_compiled=False).values()

    prototxt, caffemodel, labels = trainer.export(model, format="caffe", out="out")
    net = trainer.open_caffe_net(prototxt, caffemodel)
    stored_bgr_images = IMAGES[..., ::-1].transpose(0, 3, 1, 2)
    assert_close(net.forward(data=stored_bgr_images)[blob_name], expected)
    assert labels.read_text().splitlines() == names

    (path,) = trainer.export(model, format="keras", out="net.keras")
    assert_close(keras.tree.flatten(keras.saving.load_model(path)(IMAGES))[0], expected)
    with zipfile.ZipFile(path) as archive:
        target = json.loads(archive.read("demitasse.json"))["target"]
    assert target == {"type": target_type, "names": names}
    if target_type == "regression":  # Its output has another name, which each export must keep.
        for format in ("savedmodel", "litert"):
            assert trainer.export(model, format=format, out=format)[0].exists()
