"""The metrics of hard decisions: precision, recall, F1 and the accuracies."""

from typing import Any

import numpy as np

from trainer.data.datasets import Arrays
from trainer.tasks.metrics.base import MeanOutputs, Metric, divide_or_nan

TAG_THRESHOLD = 0.5  # a tag is predicted if its probability is higher


class ClassCounts(Metric):
    """Counts each class's samples, predictions and correct predictions.

    As in scikit-learn, a macro average is over the classes that occur or are predicted, and an
    undefined precision or recall counts as 0. `balanced_accuracy` is over those that occur.
    """

    def __init__(self) -> None:
        self._counts: Any = 0

    def update(self, outputs: Arrays) -> None:
        labels, predictions = outputs["targets"], outputs["predictions"]
        predicted = predictions.argmax(1)
        groups = labels, predicted, labels[labels == predicted]
        self._counts += np.array([np.bincount(x, minlength=predictions.shape[1]) for x in groups])

    def result(self) -> Arrays:
        results = _summarize_counts(*self._counts[:, self._counts.any(0)])
        return results | {"balanced_accuracy": np.array(np.nanmean(results["class_recall"]))}


class TagCounts(Metric):
    """Like `ClassCounts`, over all tags. `accuracy` is the fraction with every tag correct."""

    def __init__(self) -> None:
        self._counts: Any = 0
        self._accuracy = MeanOutputs()

    def update(self, outputs: Arrays) -> None:
        actual, predicted = outputs["targets"] > 0, outputs["predictions"] > TAG_THRESHOLD
        self._counts += np.array([x.sum(0) for x in (actual, predicted, actual & predicted)])
        self._accuracy.update({"accuracy": (actual == predicted).all(1)})

    def result(self) -> Arrays:
        return _summarize_counts(*self._counts) | self._accuracy.result()


class Top5Accuracy(MeanOutputs):
    """Whether fewer than five classes rank above the label. The lower index wins a tie."""

    def update(self, outputs: Arrays) -> None:
        labels, predictions = outputs["targets"][:, None], outputs["predictions"]
        label_predictions = np.take_along_axis(predictions, labels, axis=1)
        wins_tie = (predictions == label_predictions) & (np.arange(predictions.shape[1]) < labels)
        ranks = ((predictions > label_predictions) | wins_tie).sum(1)
        super().update({"top5_accuracy": ranks < 5})


def _summarize_counts(actual: Any, predicted: Any, correct: Any) -> Arrays:
    by_class = {
        "precision": divide_or_nan(correct, predicted),
        "recall": divide_or_nan(correct, actual),
        "f1": divide_or_nan(2 * correct, actual + predicted),
    }
    return {
        **{f"macro_{name}": np.nan_to_num(values).mean() for name, values in by_class.items()},
        **{f"class_{name}": values for name, values in by_class.items()},
        "class_count": actual,
    }
