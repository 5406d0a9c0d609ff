"""Every metric equals scikit-learn's, however the samples are divided into batches."""

import pickle
import tracemalloc

import cloudpickle
import keras
import numpy as np
import pytest
from sklearn import metrics

from datatools.core.targets import TargetSpec
from tests.support.targets import create_target_recipe
from trainer import RecipeError
from trainer.tasks.heads import create_head
from trainer.tasks.metric_selection import select_metrics
from trainer.tasks.metrics import METRICS, MeanOutputs, compute_metric, create_metrics, ranking
from trainer.tasks.monitor import Monitor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
MACRO = {"average": "macro", "zero_division": 0}


@pytest.fixture(params=range(12))
def rng(request, monkeypatch):
    if request.param % 2:  # several chunks in the file, and several blocks of classes
        monkeypatch.setattr(ranking, "_BUFFER_BYTES", 256)
    return np.random.default_rng(request.param)


def split_batches(outputs, batch_size):
    starts = range(0, len(outputs["targets"]), batch_size)
    return [
        {name: x[start : start + batch_size] for name, x in outputs.items()} for start in starts
    ]


def compute_all_metrics(target_type, rng, **outputs):
    metric = create_metrics(target_type, METRICS[target_type].keys() - {"loss"})
    return compute_metric(metric, split_batches(outputs, rng.integers(1, 20)))


def compute_macro_averages(targets, predicted):
    values = metrics.precision_recall_fscore_support(targets, predicted, **MACRO)
    return dict(zip(("macro_precision", "macro_recall", "macro_f1"), values[:3], strict=True))


def compute_rankings(is_positive, probabilities):
    is_defined = is_positive.any(0) & ~is_positive.all(0)
    return {
        "auc": metrics.roc_auc_score(is_positive[:, is_defined], probabilities[:, is_defined]),
        "mean_average_precision": metrics.average_precision_score(is_positive, probabilities),
    }


def test_class_metrics_equal_scikit_learn(rng):
    class_count = rng.choice([2, 3, 8])
    labels = rng.integers(0, max(2, class_count - 1), 50)  # the last of 3 or more is absent
    scores = rng.integers(0, 4, (50, class_count)) + 1e-3  # with many ties
    probabilities = np.float32(scores / scores.sum(1, keepdims=True))
    predicted, columns = probabilities.argmax(1), slice(int(class_count == 2), None)
    top5_accuracy = 1
    if class_count > 5:  # scikit-learn lets the higher index win a tie, unlike argmax
        classes = np.arange(class_count)
        reversed_inputs = classes[::-1][labels], probabilities[:, ::-1]
        top5_accuracy = metrics.top_k_accuracy_score(*reversed_inputs, k=5, labels=classes)
    actual = compute_all_metrics(
        "class", rng, targets=labels, predictions=probabilities, accuracy=predicted == labels
    )
    assert actual == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, predicted),
            "top5_accuracy": top5_accuracy,
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
            **compute_macro_averages(labels, predicted),
            **compute_rankings(np.eye(class_count)[labels, columns] > 0, probabilities[:, columns]),
        }
    )


def test_multilabel_metrics_equal_scikit_learn(rng):
    targets = rng.random((40, 5)) < [0, 0.2, 0.5, 0.9, 1]
    probabilities = np.float32(np.clip(rng.integers(-2, 5, (40, 5)) + 2 * targets, 0, 4) / 4)
    actual = compute_all_metrics(
        "multilabel", rng, targets=np.float32(targets), predictions=probabilities
    )
    assert actual == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(targets, probabilities > 0.5),
            **compute_macro_averages(targets, probabilities > 0.5),
            **compute_rankings(targets, probabilities),
        }
    )


def test_regression_metrics_equal_scikit_learn(rng):
    targets = np.float32(rng.normal([0, 1e6, 7, 7], [1, 2, 0, 0], (30, 4)))
    values = np.float32(targets + rng.normal(0, [1, 1, 1, 0], (30, 4)))
    inputs = np.float64(targets), np.float64(values)
    assert compute_all_metrics("regression", rng, targets=targets, predictions=values) == (
        pytest.approx(
            {
                "mae": metrics.mean_absolute_error(*inputs),
                "mse": metrics.mean_squared_error(*inputs),
                "rmse": metrics.root_mean_squared_error(*inputs),
                "r2": metrics.r2_score(*inputs),
            }
        )
    )


def test_auc_does_not_keep_every_probability_in_memory(monkeypatch):
    monkeypatch.setattr(ranking, "_BUFFER_BYTES", 1 << 17)
    batch = {"targets": np.arange(20), "predictions": np.full((20, 1000), 1e-3, np.float32)}
    tracemalloc.start()
    results = compute_metric(create_metrics("class", ["auc", "macro_f1"]), [batch] * 100)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results["auc"] == 0.5
    assert peak_bytes < 100 * batch["predictions"].nbytes / 4


def test_mean_outputs_weights_batches_by_sample_count():
    batches = [
        {"loss": np.float32([1, 2, 3]), "scores": np.ones((3, 2))},
        {"loss": np.float32([10]), "scores": np.float32([[5, 1]])},
    ]
    results = compute_metric(MeanOutputs(), batches)
    assert results["loss"] == 4
    assert results["scores"].tolist() == [2, 1]


def create_class_head(class_weights=None):
    return create_head(TargetSpec("class", ("a", "b")), "linear", 2, class_weights)


def test_keras_metrics_get_the_form_that_they_are_defined_on():
    def error_rate(labels, probabilities):
        return keras.ops.not_equal(
            keras.ops.argmax(probabilities, -1), keras.ops.cast(labels, "int32")
        )

    rng = np.random.default_rng(0)
    labels, probabilities = rng.integers(0, 2, 40), np.float32(rng.dirichlet([1, 1], 40))
    predicted = probabilities.argmax(1)
    keras.metrics.Recall()  # the next instance is named "recall_1" or higher
    items = [
        *(keras.metrics.Recall(), keras.metrics.F1Score("macro"), error_rate),
        keras.metrics.SparseCategoricalCrossentropy(name="nll", from_logits=True),
    ]
    selection = select_metrics(items, "val_recall", create_class_head())
    outputs = {"targets": labels, "predictions": probabilities, "accuracy": labels, "loss": labels}
    expected = {
        "recall": metrics.recall_score(labels, predicted),
        "f1_score": metrics.f1_score(labels, predicted, average="macro"),
        "error_rate": metrics.zero_one_loss(labels, predicted),
        "nll": metrics.log_loss(labels, probabilities),
    }
    results = compute_metric(selection.create_metric(), split_batches(outputs, 7))
    assert {name: results[name] for name in expected} == pytest.approx(expected, 1e-5)
    assert selection.monitor == Monitor("recall", True)
    with pytest.raises(RecipeError, match='use "error_rate:max" or "error_rate:min"'):
        select_metrics([error_rate], "error_rate", create_class_head())


def test_monitor_defaults_and_errors():
    assert select_metrics([], None, create_class_head()).monitor.name == "accuracy"
    weighted_head = create_class_head(np.float32([1, 9]))
    assert select_metrics([], None, weighted_head).monitor.name == "balanced_accuracy"
    assert select_metrics([], "loss", weighted_head).monitor == Monitor("loss", False)
    with pytest.raises(RecipeError, match="a metric of the validation split"):
        select_metrics([], "test_accuracy", weighted_head)
    with pytest.raises(RecipeError, match=r"metrics has 'f2'.*macro_f1"):
        select_metrics(["f2"], None, weighted_head)


def test_custom_metric_survives_pickling_for_a_child_process():
    class ScaledMean(keras.metrics.Mean):
        def __init__(self, factor):
            super().__init__()
            self.factor = factor

        def update_state(self, y_true, y_pred):
            super().update_state(self.factor * y_pred)

    recipe = create_target_recipe(metrics=[ScaledMean(5), keras.metrics.AUC(), "auc"])
    scaled_mean, auc, name = pickle.loads(cloudpickle.dumps(recipe)).metrics
    for metric in (scaled_mean, auc):
        metric.update_state(np.ones(2), np.zeros(2))
        metric.reset_state()
        metric.update_state(np.float32([0, 1]), np.float32([0.2, 0.6]))
    assert (float(scaled_mean.result()), float(auc.result()), name) == (pytest.approx(2), 1, "auc")
