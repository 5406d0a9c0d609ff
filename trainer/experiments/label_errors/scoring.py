"""Estimates the probability that each label is wrong, from held-out class probabilities.

The model is class-conditional noise: a record of class i is labelled j with probability T[i, j],
and its class has the predicted probabilities raised to a power, which calibrates them.
Expectation-maximization fits T and that exponent to the training split. Bayes' rule then gives the
probability that a record's class is not its label.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_CANDIDATE_COUNT = 10  # A record's class is its label, or one of this many most probable others.
_CHUNK_VALUES = 1 << 22
_MIN_PROBABILITY = 1e-30
_ITERATION_COUNT = 30
_INITIAL_NOISE_RATE, _INITIAL_EXPONENT = 0.05, 2.0
_MIN_EXPONENT, _MAX_EXPONENT = 0.05, 8.0
# Each row of T is smoothed with this many records of uniform noise. Its rate has a minimum,
# because a model that has learned the noise can explain every label without any.
_PRIOR_RECORD_COUNT, _MIN_NOISE_RATE = 100, 0.03
# The threshold flags this fraction of the expected errors, but stays within these limits.
_EXPECTED_RECALL = 0.94
_MIN_THRESHOLD, _MAX_THRESHOLD = 0.05, 0.5


@dataclass(frozen=True)
class LabelScores:
    """For each record of a split: P(the label is wrong), the best other class, and the verdict."""

    scores: NDArray[np.float64]
    suggestions: NDArray[np.intp]
    is_flagged: NDArray[np.bool_]


@dataclass(frozen=True)
class _Candidates:
    """N, M classes, with the label first and then by descending probability."""

    classes: NDArray[np.intp]
    log_probabilities: NDArray[np.float64]


def score_labels(
    labels: dict[str, NDArray[np.int32]], probabilities: dict[str, NDArray[np.float32]]
) -> dict[str, LabelScores]:
    """Score the labels of every split. Only `train` determines the noise model and the threshold.

    Args:
        labels: The N labels of each split.
        probabilities: The N, K probabilities of each split, from models that did not train on it.
    """
    candidates = {
        split: _select_candidates(labels[split], probabilities[split]) for split in labels
    }
    transitions, exponent = _fit_noise_model(candidates["train"], probabilities["train"].shape[1])
    scores = {
        split: 1 - _compute_posteriors(items, _calibrate(items, exponent), transitions)[:, 0]
        for split, items in candidates.items()
    }
    threshold = _select_threshold(scores["train"])
    return {
        split: LabelScores(
            scores[split],
            items.classes[:, 1],
            (scores[split] >= threshold)
            & (items.log_probabilities[:, 1] > items.log_probabilities[:, 0]),
        )
        for split, items in candidates.items()
    }


def _select_candidates(
    labels: NDArray[np.int32], probabilities: NDArray[np.float32]
) -> _Candidates:
    class_count = probabilities.shape[1]
    classes = np.empty((len(labels), min(class_count, 1 + _CANDIDATE_COUNT)), np.intp)
    chunk_size = max(1, _CHUNK_VALUES // class_count)
    for start in range(0, len(labels), chunk_size):
        rows = slice(start, start + chunk_size)
        keys = np.where(labels[rows, None] == np.arange(class_count), -np.inf, -probabilities[rows])
        classes[rows] = keys.argsort(axis=1, kind="stable")[:, : classes.shape[1]]
    values = np.take_along_axis(probabilities, classes, axis=1).astype(np.float64)
    return _Candidates(classes, np.log(np.maximum(values, _MIN_PROBABILITY)))


def _fit_noise_model(
    candidates: _Candidates, class_count: int
) -> tuple[NDArray[np.float64], float]:
    """Return the K, K transition matrix and the exponent."""
    classes, logs = candidates.classes, candidates.log_probabilities
    transitions = _create_uniform_transitions(class_count, _INITIAL_NOISE_RATE)
    exponent, cells = _INITIAL_EXPONENT, (classes * class_count + classes[:, :1]).ravel()
    for _ in range(_ITERATION_COUNT):
        priors = _calibrate(candidates, exponent)
        posteriors = _compute_posteriors(candidates, priors, transitions)
        # One Newton step on the expected log-likelihood, which is concave in the exponent.
        deviations = logs - (priors * logs).sum(axis=1, keepdims=True)
        if curvature := (priors * deviations**2).sum():
            step = np.clip(
                (posteriors * deviations).sum(), -curvature * exponent / 2, curvature * exponent
            )
            exponent = float(np.clip(exponent + step / curvature, _MIN_EXPONENT, _MAX_EXPONENT))
        noise_rate = max(1 - posteriors[:, 0].mean(), _MIN_NOISE_RATE)
        transitions = _PRIOR_RECORD_COUNT * _create_uniform_transitions(class_count, noise_rate)
        transitions += np.bincount(cells, posteriors.ravel(), class_count**2).reshape(
            class_count, -1
        )
        transitions /= transitions.sum(axis=1, keepdims=True)
    return transitions, exponent


def _create_uniform_transitions(class_count: int, noise_rate: float) -> NDArray[np.float64]:
    return np.where(np.eye(class_count, dtype=bool), 1 - noise_rate, noise_rate / (class_count - 1))


def _calibrate(candidates: _Candidates, exponent: float) -> NDArray[np.float64]:
    logs = candidates.log_probabilities
    return _normalize_rows(np.exp(exponent * (logs - logs.max(axis=1, keepdims=True))))


def _compute_posteriors(
    candidates: _Candidates, priors: NDArray[np.float64], transitions: NDArray[np.float64]
) -> NDArray[np.float64]:
    return _normalize_rows(priors * transitions[candidates.classes, candidates.classes[:, :1]])


def _normalize_rows(values: NDArray[np.float64]) -> NDArray[np.float64]:
    normalized: NDArray[np.float64] = values / values.sum(axis=1, keepdims=True)
    return normalized


def _select_threshold(scores: NDArray[np.float64]) -> float:
    descending_scores = np.sort(scores)[::-1]
    error_counts = descending_scores.cumsum()
    score = descending_scores[error_counts.searchsorted(_EXPECTED_RECALL * error_counts[-1])]
    return float(np.clip(score, _MIN_THRESHOLD, _MAX_THRESHOLD))
