"""A Caffe net's outputs are returned unchanged. Expected values are analytic, or Caffe's."""

import csv
import io
import json
import re
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from google.protobuf import text_format
from PIL import Image

import trainer
from benchmarks.prototxt import make_data_layer, make_dense, make_in_place_layers, make_layer
from datatools.formats import datum
from tests.support.data import write_lmdb
from tests.support.prototxt import parse_log_values, write_file
from tests.support.training import invoke_trainer
from trainer.caffe.proto import weights
from trainer.caffe.proto.net_pb2 import Net

PIXELS = np.array([[1, 2], [3, 4]], np.uint8)
BLOBS = {
    "age": [np.full((1, 4), 3.0), np.array([7.0])],
    "fc": [np.eye(4)[:3], np.zeros(3)],
    "aux": [np.eye(4)[2::-1], np.zeros(3)],
}
LOGITS = np.array([1.0, 2, 3])
SOFTMAX = np.exp(LOGITS) / np.exp(LOGITS).sum()
INPUT = 'input: "data" input_dim: [10, 1, 2, 2]\n'
DATA = make_data_layer("db", 1)
AGE, FC, AUX = (
    make_dense("data", "age", 1),
    make_dense("data", "fc", 3),
    make_dense("data", "aux", 3),
)
PROB, LOSS = make_layer("Softmax", "fc", "prob"), make_layer("SoftmaxWithLoss", "fc label", "loss")
OPTIONS = {"weights": "net.caffemodel", "scale": 1}
ARGUMENTS = ["net.prototxt", "--weights=net.caffemodel", "--scale=1"]


def write_net(definition, trained_definition=None):
    """Write a net with `BLOBS` as its weights, and `PIXELS` as a file and as a database."""
    write_file("net.prototxt", definition)
    trained = text_format.Parse(trained_definition or definition, Net())
    weights.write_model(Path("net.caffemodel"), trained, BLOBS)
    write_lmdb(Path("db"), [(b"0", datum.encode_batch(PIXELS[None, None], np.array([2]))[0])])
    Image.fromarray(PIXELS).save("a.png")


def predict_one(**options):
    [prediction] = trainer.predict("net.prototxt", "a.png", **OPTIONS, **options)
    return prediction


DEPLOY_CASES = {
    "regression": (AGE, {"age": [37]}),
    "embedding": (FC, {"fc": LOGITS}),
    "sigmoid": (FC + make_in_place_layers("fc", "Sigmoid"), {"fc": 1 / (1 + np.exp(-LOGITS))}),
    "several": (AGE + FC + PROB, {"age": [37], "prob": SOFTMAX}),
    "argmax": (FC + make_layer("ArgMax", "fc", "top"), {"top": [[2]]}),
    "map": (make_layer("Power", "data", "map/1", "[scale: 2]"), {"map/1": [2 * PIXELS]}),
    "softmax per pixel": (make_layer("Softmax", "data", "prob"), {"prob": np.ones((1, 2, 2))}),
    "rows": (make_layer("Reshape", "data", "rows", "[shape { dim: [-1, 2] }]"), {"rows": PIXELS}),
    "one silenced": (AGE + FC + make_layer("Silence", "fc", ""), {"age": [37]}),
    "all silenced": (AGE + make_layer("Silence", "age", ""), {"age": [37]}),
}
SLICE = make_layer("Slice", "fc", "first rest", "[slice_point: 1]")
TRAINING_CASES = {
    "euclidean": (AGE + make_layer("EuclideanLoss", "age label", "loss"), {"age": [37]}),
    "target first": (AGE + make_layer("EuclideanLoss", "label age", "loss"), {"age": [37]}),
    "hinge": (FC + make_layer("HingeLoss", "fc label", "loss"), {"fc": LOGITS}),
    "two tasks": (
        AGE + FC + LOSS + make_layer("EuclideanLoss", "age label", "error"),
        {"age": [37], "prob": SOFTMAX},
    ),
    "prediction read again": (
        AGE
        + make_layer("EuclideanLoss", "age label", "loss")
        + make_layer("Power", "age", "x", "[scale: 2]"),
        {"age_output": [37], "x": [74]},
    ),
    "silenced slice": (
        FC
        + SLICE
        + make_layer("EuclideanLoss", "first label", "loss")
        + make_layer("Silence", "rest", ""),
        {"first": [1]},
    ),
    "training net all silenced": (AGE + make_layer("Silence", "age label", ""), {"age": [37]}),
}


@pytest.mark.parametrize("name", [*DEPLOY_CASES, *TRAINING_CASES])
def test_outputs_are_neither_altered_nor_dropped(name):
    body, expected = (DEPLOY_CASES | TRAINING_CASES)[name]
    write_net((INPUT if name in DEPLOY_CASES else DATA) + body)
    prediction = predict_one()
    assert (prediction.label, prediction.probabilities) == (None, None)
    assert list(prediction.outputs) == list(expected)
    for blob_name, values in expected.items():
        assert prediction.outputs[blob_name].shape == np.shape(values)
        np.testing.assert_allclose(prediction.outputs[blob_name], values, rtol=1e-6)


@pytest.mark.parametrize("name", ["regression", "sigmoid", "several", "argmax", "one silenced"])
def test_outputs_agree_with_caffe(name, caffe):
    write_net(DATA + DEPLOY_CASES[name][0] + make_layer("Silence", "label", "", name="no_label"))
    log = caffe("caffe", "test", "-model=net.prototxt", "-weights=net.caffemodel", "-iterations=1")
    outputs = predict_one().outputs
    assert set(outputs) == set(re.findall(r"Batch 0, (\S+) =", log))
    for blob_name, blob in outputs.items():
        np.testing.assert_allclose(
            blob.ravel(), parse_log_values(log, f"Batch 0, {blob_name}"), rtol=1e-5
        )


@pytest.mark.parametrize(
    ("definition", "trained_definition"),
    [
        (INPUT + FC + PROB, None),
        (INPUT + FC + PROB + make_layer("Flatten", "prob", "flat"), None),
        (INPUT + AGE + FC + PROB + make_layer("Silence", "age", ""), None),
        (INPUT + FC + PROB + make_layer("Silence", "prob", ""), None),
        (INPUT + FC, DATA + FC + LOSS),
        (DATA + FC + LOSS, None),
        (DATA + FC + PROB + LOSS, None),
        (DATA + FC + PROB + make_layer("Accuracy", "prob label", "accuracy") + LOSS, None),
        (DATA + FC + make_layer("Accuracy", "fc label", "accuracy"), DATA + FC + LOSS),
    ],
)
def test_classifier_applies_exactly_one_softmax(definition, trained_definition):
    write_net(definition, trained_definition)
    prediction = predict_one()
    assert (prediction.label, prediction.outputs) == (2, {})
    np.testing.assert_allclose(prediction.probabilities, SOFTMAX, rtol=1e-6)


def test_like_option_identifies_logits_of_softmax_loss():
    write_net(INPUT + FC)
    like = write_file("train.prototxt", DATA + FC + LOSS)
    np.testing.assert_allclose(predict_one(like=like).probabilities, SOFTMAX, rtol=1e-6)
    write_file("net.prototxt", INPUT + FC + make_in_place_layers("fc", "TanH"))
    np.testing.assert_allclose(predict_one(like=like).outputs["fc"], np.tanh(LOGITS), rtol=1e-6)


def test_auxiliary_heads_are_kept_and_the_main_head_is_scored():
    auxiliary = make_layer("SoftmaxWithLoss", "aux label", "aux_loss", "loss_weight: 0.3")
    write_net(DATA + FC + LOSS + AUX + auxiliary)
    prediction = predict_one()
    assert prediction.label == 2
    assert sorted(blob.argmax() for blob in prediction.outputs.values()) == [0, 2]
    assert trainer.evaluate("net.prototxt", **OPTIONS).loss == pytest.approx(-np.log(SOFTMAX[2]))


def test_each_output_format_names_the_blobs():
    write_net(INPUT + AGE + FC)

    def run_predict(*flags):
        return invoke_trainer("predict", *ARGUMENTS, "a.png", *flags).stdout

    assert run_predict() == "a.png\n  age: 37.0\n  fc: 1.0 2.0 3.0\n"
    outputs = {"age": [37], "fc": [1, 2, 3]}
    assert json.loads(run_predict("--json")) == [{"path": "a.png", "outputs": outputs}]
    assert list(csv.reader(io.StringIO(run_predict("--csv")))) == [
        ["path", "age", "fc[0]", "fc[1]", "fc[2]"],
        ["a.png", "37.0", "1.0", "2.0", "3.0"],
    ]
    result = invoke_trainer("eval", *ARGUMENTS, "--data=db")
    assert result.exit_code == 1
    assert "needs a classifier" in result.stderr
    assert '"age"' in result.stderr


def test_json_has_no_infinity():
    prediction = trainer.Prediction(None, outputs={"x": np.array([0.1, np.inf], np.float32)})
    assert prediction.to_json()["outputs"] == {"x": [0.1, None]}


def test_compiled_outputs_match_each_image():
    write_net(INPUT + AGE + FC)
    images = np.random.default_rng(0).integers(0, 256, (5, 2, 2, 1), np.uint8)
    outputs = trainer.open_model("net.prototxt", **OPTIONS).compute_outputs(
        images, use_compiled=True
    )
    np.testing.assert_array_equal(outputs["age"][:, 0], 3.0 * images.sum((1, 2, 3)) + 7)
    np.testing.assert_array_equal(outputs["fc"], images.reshape(5, 4)[:, :3])


@pytest.mark.parametrize(
    ("name", "message"), [("net.bin", "is a binary file"), ("net.h5", "is an HDF5 file")]
)
def test_binary_file_as_prototxt_error_names_file_type(name, message):
    write_net(INPUT + AGE)
    Path("net.bin").write_bytes(Path("net.caffemodel").read_bytes())
    h5py.File("net.h5", "w").close()
    with pytest.raises(trainer.RecipeError, match=f"{name} {message}, not a prototxt"):
        trainer.open_model("net.prototxt", like=name, **OPTIONS)
    with pytest.raises(trainer.RunError, match=f"{name} {message}"):
        trainer.open_model(name, **OPTIONS)


def test_deep_net_runs_until_layer_limit_is_exceeded():
    def write_chain(length):
        layers = (make_layer("ReLU", "age", "age", name=f"relu{index}") for index in range(length))
        write_net(INPUT + AGE + "".join(layers))

    write_chain(1500)
    assert predict_one().outputs["age"].tolist() == [37]
    write_chain(5000)
    with pytest.raises(trainer.RecipeError, match="5,002 layers, over the limit of 5,000"):
        predict_one()


def test_export_retains_every_output():
    write_net(INPUT + AGE + FC)
    [path] = trainer.export("net.prototxt", format="keras", out="net.keras", **OPTIONS)
    outputs = keras.saving.load_model(path)(PIXELS[None, :, :, None])
    assert {name: np.asarray(blob).tolist() for name, blob in outputs.items()} == {
        "age": [[37]],
        "fc": [[1, 2, 3]],
    }
