"""`predict` gives a file the result of its record, and validates arrays."""

import csv
import io
import json

import numpy as np
import pytest
from PIL import Image

import datatools
import trainer
from benchmarks.prototxt import make_data_layer, make_layer
from datatools.formats.lmdb_reader import open_lmdb
from tests.support.inference_project import CLASS_NAMES, DEPLOY_OPTIONS, NET_BODY, TRANSFORM_PARAM
from tests.support.prototxt import parse_log_values, write_file
from tests.support.training import invoke_trainer, read_metric_rows, read_split_arrays

pytestmark = pytest.mark.usefixtures("in_inference_project")


def read_photo_test_split():
    """Return the images, the labels and the source files of the records."""
    dataset = datatools.open_dataset("data/photos")
    keys = (key for key, _ in open_lmdb(dataset.get_lmdb_path("test")).items())
    files = ["photos/" + key.decode().partition("_")[2] for key in keys]
    return *read_split_arrays(dataset, "test"), files


def assert_logged_test_loss(predictions, labels, run_name):
    probabilities = [
        prediction.probabilities[label]
        for prediction, label in zip(predictions, labels, strict=True)
    ]
    expected = read_metric_rows(run_name)[-1]["test_loss"]
    assert -np.log(probabilities).mean() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("model", "options"), [("bgr", {}), ("solver", {}), ("deploy.prototxt", DEPLOY_OPTIONS)]
)
def test_file_and_its_bgr_record_have_equal_predictions(model, options):
    classifier = trainer.open_model(model, **options)
    images, labels, files = read_photo_test_split()
    run_name = "bgr" if model == "bgr" else "solver"
    assert_logged_test_loss(trainer.predict(classifier, files), labels, run_name)
    [from_array], [from_file] = (trainer.predict(classifier, x) for x in (images[0], files[0]))
    np.testing.assert_array_equal(from_array.probabilities, from_file.probabilities)
    assert classifier.class_names == tuple(CLASS_NAMES)


def test_file_and_its_rgb_record_have_equal_predictions(tmp_path):
    images, labels = read_split_arrays(datatools.open_dataset("data/cifar10"), "test")
    for index, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
    assert_logged_test_loss(trainer.predict("resnet20", tmp_path), labels, "resnet20")


def test_caffe_net_predictions_equal_real_caffe(caffe, tmp_path):
    data_layer = make_data_layer("data/photos/photos_test_lmdb", 1, TRANSFORM_PARAM)
    net = write_file(tmp_path / "net", data_layer + NET_BODY + make_layer("Softmax", "fc", "prob"))
    weights = DEPLOY_OPTIONS["weights"]
    log = caffe("caffe", "test", "-model", net, "-weights", weights, "-iterations", 1)
    expected = parse_log_values(log, "Batch 0, prob")
    explicit_options = {
        "mean": "data/photos/mean.binaryproto",
        "scale": 0.02,
        "channels": "bgr",
        "weights": weights,
    }
    images, _, files = read_photo_test_split()
    for options, image in ((DEPLOY_OPTIONS, files[0]), (explicit_options, images[0])):
        [prediction] = trainer.predict("deploy.prototxt", image, **options)
        np.testing.assert_allclose(prediction.probabilities, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(28, 28, 4), (784,), (5, 784), (3, 32, 32), (2, 28, 28, 4)])
def test_array_with_invalid_shape_is_rejected(shape):
    with pytest.raises(datatools.DataError, match="is not an image of H, W"):
        trainer.predict("lenet", np.zeros(shape))
    assert len(trainer.predict("lenet", np.zeros((2, 28, 28)))) == 2


def test_array_with_fractional_pixels_is_rejected():
    with pytest.raises(datatools.DataError, match="from 0 to 255"):
        trainer.predict("lenet", np.full((28, 28), 0.5))


def test_json_and_csv_keep_class_names_as_text():
    result = invoke_trainer("predict", "bgr", "photos", "classes.txt", "--json", "--skip-bad")
    json_rows = json.loads(result.stdout)
    assert len(json_rows) == 60
    assert list(json_rows[1]) == ["path", "label", "class", "probability"]
    assert all(row["class"] == CLASS_NAMES[row["label"]] for row in json_rows)
    result = invoke_trainer("predict", "bgr", "photos", "--csv")
    csv_rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [row["path"] for row in csv_rows] == [row["path"] for row in json_rows]
    assert {row["class"] for row in csv_rows} == {"'=1+1", *CLASS_NAMES[1:]}


def test_top_k_lists_the_most_probable_classes():
    [prediction] = trainer.predict("bgr", "photos/0/1.png", top_k=5)
    expected = sorted(range(3), key=lambda label: -prediction.probabilities[label])
    assert [ranked_class.label for ranked_class in prediction.top_k] == expected
    arguments = "predict", "bgr", "photos/0/1.png", "--top-k=2"
    [row] = json.loads(invoke_trainer(*arguments, "--json").stdout)
    assert [entry["class"] for entry in row["top_k"]] == [CLASS_NAMES[i] for i in expected[:2]]
    [cells] = csv.DictReader(io.StringIO(invoke_trainer(*arguments, "--csv").stdout))
    assert float(cells["probability_2"]) == pytest.approx(prediction.probabilities[expected[1]])
    assert invoke_trainer(*arguments).stdout.count("%") == 2
    with pytest.raises(trainer.RunError, match="top_k must be an integer of at least 1, not 0"):
        trainer.predict("bgr", "photos/0/1.png", top_k=0)
