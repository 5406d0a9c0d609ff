"""Metrics that accumulate per-sample outputs over a split, in training and in `eval`.

Only `keras_adapter` imports Keras.
"""

from trainer.tasks.metrics.base import MeanOutputs, Metric, MetricCollection, compute_metric
from trainer.tasks.metrics.registry import DEFAULT_METRICS, METRICS, create_metrics

__all__ = [
    "DEFAULT_METRICS",
    "METRICS",
    "MeanOutputs",
    "Metric",
    "MetricCollection",
    "compute_metric",
    "create_metrics",
]
