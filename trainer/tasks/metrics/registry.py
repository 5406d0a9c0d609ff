"""The built-in metrics, by target type and name."""

from collections.abc import Callable, Collection
from functools import partial

from datatools.core.targets import TargetType
from trainer.tasks.metrics.base import MeanOutputs, Metric, MetricCollection
from trainer.tasks.metrics.counts import ClassCounts, TagCounts, Top5Accuracy
from trainer.tasks.metrics.ranking import RankingMetrics
from trainer.tasks.metrics.regression import RegressionErrors

_MACRO_AVERAGES = ("macro_f1", "macro_precision", "macro_recall")
_create_mean_loss = partial(MeanOutputs, ["loss"])

METRICS: dict[TargetType, dict[str, Callable[[], Metric]]] = {
    "class": {
        "loss": _create_mean_loss,
        "accuracy": partial(MeanOutputs, ["accuracy"]),
        "top5_accuracy": Top5Accuracy,
        **dict.fromkeys(("balanced_accuracy", *_MACRO_AVERAGES), ClassCounts),
        **dict.fromkeys(("auc", "mean_average_precision"), RankingMetrics),
    },
    "multilabel": {
        "loss": _create_mean_loss,
        **dict.fromkeys(("accuracy", *_MACRO_AVERAGES), TagCounts),
        **dict.fromkeys(("auc", "mean_average_precision"), RankingMetrics),
    },
    "regression": {
        "loss": _create_mean_loss,
        **dict.fromkeys(("mae", "mse", "rmse", "r2"), RegressionErrors),
    },
}
"""The factory of each metric. Names with the same factory share one instance."""

DEFAULT_METRICS: dict[TargetType, tuple[str, ...]] = {
    "class": ("accuracy", "loss"),
    "multilabel": ("mean_average_precision", "macro_f1", "loss"),
    "regression": ("r2", "mae", "rmse", "loss"),
}
"""What every evaluation of a run computes. The first is the default `monitor`."""

MINIMIZED_METRICS = ("loss", "mae", "mse", "rmse")


def create_metrics(target_type: TargetType, names: Collection[str]) -> Metric:
    """Return one metric, with no samples yet, that computes the entries `names` of `METRICS`."""
    factories = dict.fromkeys(METRICS[target_type][name] for name in names)
    return MetricCollection([create_metric() for create_metric in factories], names)
