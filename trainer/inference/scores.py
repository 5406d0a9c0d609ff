"""The result of `evaluate`."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Above this class count, JSON lists the nonzero entries of the confusion matrix.
_MAX_DENSE_CLASS_COUNT = 1024


@dataclass(frozen=True)
class Misclassification:
    """A record whose predicted class is wrong.

    Attributes:
        index: The record's index in its LMDB.
        label: The true class.
        predicted: The predicted class.
        probability: The probability of the predicted class.
        image: The record's H, W, C pixels.
    """

    index: int
    label: int
    predicted: int
    probability: float
    image: NDArray[Any] = field(repr=False, compare=False)


@dataclass(frozen=True)
class Scores:
    """A classifier's metrics on one split. Labels are indices into the model's `classes`.

    Attributes:
        data: The name of the data set.
        split: The name of the split.
        count: The number of records.
        accuracy: The top-1 accuracy, from 0 to 1.
        top5_accuracy: The top-5 accuracy.
        macro_f1: The mean F1 score of the classes that occur or are predicted.
        auc: The mean one-against-the-rest area under the ROC curve. None if only one class occurs.
        loss: The mean cross-entropy.
        classes: The model's class names.
        pair_counts: The number of records for each true and predicted label.
        worst_misclassifications: Those with the lowest probability of the true class, lowest first.
    """

    data: str
    split: str
    count: int
    accuracy: float
    top5_accuracy: float
    macro_f1: float
    auc: float | None
    loss: float
    classes: tuple[str, ...]
    pair_counts: Counter[tuple[int, int]] = field(repr=False)
    worst_misclassifications: list[Misclassification]

    @cached_property
    def confusion(self) -> NDArray[np.int64]:
        """The confusion matrix, indexed `[true, predicted]`. It is built on first use."""
        matrix = np.zeros((len(self.classes),) * 2, np.int64)
        for pair, count in self.pair_counts.items():
            matrix[pair] = count
        return matrix

    def find_top_confusions(self, limit: int) -> list[tuple[int, int, int]]:
        """Return the `limit` most frequent errors, as true label, predicted label and count."""
        confusions = [
            (label, predicted, count)
            for (label, predicted), count in self.pair_counts.items()
            if label != predicted
        ]
        return heapq.nsmallest(limit, confusions, key=lambda row: (-row[2], row))

    def per_class(self) -> list[dict[str, Any]]:
        """Return the `class` name, record `count`, `recall` and `precision` of each class.

        `recall` and `precision` are None where their denominator is zero.
        """
        columns = [[0] * len(self.classes) for _ in range(3)]
        correct_counts, label_counts, predicted_counts = columns
        for (label, predicted), count in self.pair_counts.items():
            if label == predicted:
                correct_counts[label] += count
            label_counts[label] += count
            predicted_counts[predicted] += count
        return [
            {
                "class": name,
                "count": label_count,
                "recall": correct_count / label_count if label_count else None,
                "precision": correct_count / predicted_count if predicted_count else None,
            }
            for name, correct_count, label_count, predicted_count in zip(
                self.classes, *columns, strict=True
            )
        ]

    def to_json(self) -> dict[str, Any]:
        """Return the output of `trainer eval --json`."""
        names = ("data", "split", "count", "accuracy", "top5_accuracy", "macro_f1", "auc", "loss")
        content = {name: getattr(self, name) for name in names}
        content["per_class"] = self.per_class()
        if len(self.classes) <= _MAX_DENSE_CLASS_COUNT:
            return content | {"confusion": self.confusion.tolist()}
        pairs = [[*pair, count] for pair, count in sorted(self.pair_counts.items())]
        return content | {"confusion": None, "confusion_pairs": pairs}
