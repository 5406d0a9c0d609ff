"""`eval` computes the metrics that training logged, and matches classes by name."""

import json

import keras
import numpy as np
import pytest

import datatools
import trainer
from tests.support.inference_project import CLASS_NAMES
from tests.support.prototxt import write_file
from tests.support.training import invoke_trainer, read_metric_rows, read_split_arrays

pytestmark = pytest.mark.usefixtures("in_inference_project")


@pytest.mark.parametrize("run_name", ["bgr", "lenet", "resnet20", "solver"])
def test_metrics_equal_those_logged_in_training(run_name):
    scores = json.loads(invoke_trainer("eval", run_name, "--json").stdout)
    assert scores["accuracy"] == pytest.approx(trainer.open_run(run_name).test_accuracy, abs=1e-7)
    assert scores["loss"] == pytest.approx(read_metric_rows(run_name)[-1]["test_loss"], rel=1e-4)
    assert np.sum(scores["confusion"]) == scores["count"]


def test_metrics_equal_numpy_reference():
    images, labels = read_split_arrays(datatools.open_dataset("data/mnist-sample"), "test")
    logits = keras.saving.load_model("lenet/model.keras")(images / 256).numpy()
    scores, predicted = trainer.evaluate("lenet"), logits.argmax(1)
    assert scores.top5_accuracy == np.mean((np.argsort(-logits)[:, :5] == labels[:, None]).any(1))
    assert scores.confusion[3, 5] == np.sum((labels == 3) & (predicted == 5))
    expected = {
        "class": "8",
        "count": 100,
        "recall": np.mean(predicted[labels == 8] == 8),
        "precision": np.mean(labels[predicted == 8] == 8),
    }
    assert scores.per_class()[8] == expected
    label_probabilities = keras.ops.softmax(logits).numpy()[range(1000), labels]
    assert scores.worst_misclassifications[0].index == label_probabilities.argmin()
    assert f"{scores.accuracy:.2%}" in invoke_trainer("eval", "lenet").stdout


def test_classes_are_matched_by_name_and_unknown_classes_are_rejected(tmp_path):
    class_file = write_file(tmp_path / "classes.txt", "\n".join(CLASS_NAMES[::-1]))
    lines = "".join(f"{label}/{n}.png {2 - label}\n" for label in range(3) for n in range(20))
    list_file = write_file(tmp_path / "list.txt", lines)
    options = {"resize": (16, 16), "root": "photos", "classes": class_file}
    reordered = datatools.convert(list_file, out=tmp_path / "a", **options)
    expected = sum(trainer.evaluate("bgr", split=split).confusion for split in ("train", "test"))
    actual = trainer.evaluate("bgr", data=reordered.path, split="train").confusion
    np.testing.assert_array_equal(actual, expected)

    class_file.write_text("cat\ndog\nblue")
    renamed = datatools.convert(list_file, out=tmp_path / "b", **options)
    result = invoke_trainer("eval", "bgr", "--data", renamed.path, "--split=train")
    assert "classes that the model does not: cat, dog" in result.stderr


def test_records_of_another_shape_are_rejected():
    result = invoke_trainer("eval", "lenet", "--data=data/photos")
    assert "takes 28x28x1 uint8 but photos has 16x16x3" in result.stderr
