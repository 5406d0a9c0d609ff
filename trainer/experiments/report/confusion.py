"""Prepares a classifier's confusion matrix for the report."""

from dataclasses import dataclass

import numpy as np

from trainer.inference.scores import Scores

_MAX_MATRIX_CLASSES = 30
_MAX_TOP_CONFUSIONS = 25


@dataclass(frozen=True)
class ConfusionCell:
    count: int
    is_correct: bool
    intensity: float  # of the background colour, from 0 to 1


@dataclass(frozen=True)
class ConfusionView:
    """The confusion matrix or, if there are too many classes for one, its largest errors."""

    classes: tuple[str, ...]
    matrix: list[list[ConfusionCell]] | None
    top_confusions: list[tuple[int, int, int]]  # label, predicted label and record count


def build_confusion_view(scores: Scores) -> ConfusionView:
    """Shade the diagonal by recall, and other cells relative to the largest of them."""
    if len(scores.classes) > _MAX_MATRIX_CLASSES:
        return ConfusionView(scores.classes, None, scores.find_top_confusions(_MAX_TOP_CONFUSIONS))
    counts = scores.confusion
    is_diagonal = np.eye(len(counts), dtype=bool)
    max_error_count = counts[~is_diagonal].max(initial=0)
    denominators = np.where(is_diagonal, counts.sum(axis=1, keepdims=True), max_error_count)
    intensities = counts / np.maximum(denominators, 1)
    matrix = [
        list(map(ConfusionCell, *rows, strict=True))
        for rows in zip(counts.tolist(), is_diagonal.tolist(), intensities.tolist(), strict=True)
    ]
    return ConfusionView(scores.classes, matrix, [])
