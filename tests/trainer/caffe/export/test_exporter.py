"""Real Caffe gives an exported net the accuracy and loss that its run recorded."""

import re
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from google.protobuf import text_format
from keras import layers
from PIL import Image

import datatools
import trainer
from benchmarks.prototxt import make_data_layer, make_layer
from tests.support.prototxt import assert_close, parse_log_values, write_file
from tests.support.training import (
    LINEAR_RECIPE,
    STOCHASTIC_RECIPE,
    create_tiny_cifar,
    invoke_trainer,
    read_metric_rows,
    write_recipe,
)
from trainer import Normalize, RandomCrop
from trainer.caffe.proto.net_pb2 import Net


def assert_caffe_scores_match(caffe, run, dataset):
    """Feed the test split, as stored, to the exported net in real Caffe."""
    deploy, caffemodel, labels = trainer.export(run.path, format="caffe", out="out")
    assert labels.read_text().splitlines() == list(dataset.manifest.classes)
    body = re.sub(
        r'layer \{\n  name: "data".*?\n\}\n', "", deploy.read_text(), count=1, flags=re.DOTALL
    )
    source = make_data_layer(dataset.get_lmdb_path("test"), dataset.manifest.splits["test"].count)
    scores = make_layer("Accuracy", "prob label", "accuracy") + make_layer(
        "MultinomialLogisticLoss", "prob label", "loss"
    )
    net = write_file("scoring.prototxt", source + body + scores)
    log = caffe("caffe", "test", "-model", net, "-weights", caffemodel, "-iterations", 1)
    assert parse_log_values(log, "accuracy") == [pytest.approx(run.test_accuracy)]
    assert_close(parse_log_values(log, "loss"), [read_metric_rows(run.path)[-1]["test_loss"]])


def test_exported_lenet_matches_in_caffe(caffe):
    run = trainer.run("lenet", data="mnist-sample", steps=30)
    assert_caffe_scores_match(caffe, run, datatools.open_dataset("data/mnist-sample"))


def test_exported_resnet20_matches_in_caffe(caffe):
    dataset = create_tiny_cifar()
    changes = {"batch_size": 5, "schedule.base": 0.003}
    assert_caffe_scores_match(caffe, trainer.run("resnet20", steps=30, overrides=changes), dataset)


def build_irregular_model(shape, classes):
    images = keras.Input(shape)
    x = layers.Conv2D(4, (2, 3), 2, "same", activation="leaky_relu")(
        layers.Rescaling([1, 2, 3], 0.5)(images)
    )
    x = layers.ZeroPadding2D(((0, 1), (2, 1)))(x)
    a = layers.MaxPooling2D(3, 2, "same")(
        layers.DepthwiseConv2D(3, padding="same", dilation_rate=2)(x)
    )
    b = layers.AveragePooling2D(2, padding="same")(
        layers.Conv2D(4, 1, groups=2, activation="tanh")(x)
    )
    x = layers.Concatenate()([layers.Maximum()([a, b]), layers.Subtract()([a, b])])
    inner = keras.Sequential(
        [layers.MaxPooling2D(2), layers.Flatten(), layers.BatchNormalization(), layers.Dropout(0.1)]
    )
    return keras.Model(images, layers.Dense(classes, activation="softmax")(inner(x)))


def test_export_handles_asymmetric_padding_flatten_order_and_bgr(caffe):
    rng = np.random.default_rng(0)
    for name in (
        f"photos/{split}/{c}/{n}.png" for split in ("train", "test") for c in "ab" for n in range(3)
    ):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, (60, 120, 250), (20, 23, 3), np.uint8)).save(name)
    dataset = datatools.convert("photos")
    assert dataset.manifest.channels == "bgr"
    recipe = replace(
        trainer.load(write_recipe(LINEAR_RECIPE)),
        model=build_irregular_model,
        transforms=[Normalize(), RandomCrop(19)],
    )
    assert_caffe_scores_match(caffe, trainer.run(recipe, data=dataset.path, steps=2), dataset)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (STOCHASTIC_RECIPE, "(Noise): Caffe cannot express"),
        (
            LINEAR_RECIPE.replace(
                "Flatten(),", "Flatten(), keras.layers.Dense(2, 'gelu', name='g'),"
            ),
            'layer "g" (Dense): Caffe cannot express the activation gelu',
        ),
        (
            LINEAR_RECIPE.replace(
                "[keras.layers.Flatten(),", "[keras.layers.UpSampling2D(), keras.layers.Flatten(),"
            ),
            "(UpSampling2D)",
        ),
    ],
    ids=["custom layer", "activation", "layer type"],
)
def test_unsupported_layer_error_names_the_layer(source, message):
    create_tiny_cifar()
    run = trainer.run(write_recipe(source), steps=1)
    result = invoke_trainer("export", run.path, "--format", "caffe", "--out", "out")
    assert result.exit_code == 1
    assert message in result.stderr
    assert not Path("out").exists()


def build_padded_model(shape, classes):
    images = keras.Input(shape)
    padded = layers.ZeroPadding2D((1, 2))(images)
    strided = layers.Conv2D(3, 3, 2, name="strided")(padded)
    x = layers.Add()([strided, layers.MaxPooling2D(3, 2)(padded)])
    x = layers.DepthwiseConv2D(2, padding="same", name="prob")(layers.ZeroPadding2D(1)(x))
    x = layers.Conv2D(classes, x.shape[1:3], activation="softmax", name="head")(x)
    return keras.Model(images, layers.Flatten()(x))


def test_symmetric_padding_is_folded_and_a_softmax_is_not_repeated(caffe):
    dataset = create_tiny_cifar()
    recipe = replace(
        trainer.load(write_recipe(LINEAR_RECIPE)),
        model=build_padded_model,
        transforms=[Normalize()],
    )
    assert_caffe_scores_match(
        caffe, trainer.run(recipe, steps=1, overrides={"schedule.base": 1e-4}), dataset
    )
    net = text_format.Parse(Path("out/deploy.prototxt").read_text(), Net())
    pads = [list(x.convolution_param.pad) for x in net.layer if x.type == "Convolution"]
    # Only the pool needs a convolution that does nothing but pad.
    assert sorted(pads) == [[0, 0], [1, 2], [1, 2], [2, 2]]
    assert [x.type for x in net.layer].count("Softmax") == 1
