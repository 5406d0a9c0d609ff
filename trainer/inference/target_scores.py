"""The result of `evaluate` for a multilabel or regression target."""

from dataclasses import asdict, dataclass
from typing import Any

from trainer.data.datasets import Arrays
from trainer.runs.metrics import convert_to_json_number
from trainer.tasks.metrics import Metric, MetricCollection
from trainer.tasks.metrics.counts import TagCounts
from trainer.tasks.metrics.ranking import RankingMetrics
from trainer.tasks.metrics.regression import RegressionErrors


@dataclass(frozen=True)
class TargetScores:
    """The fields that both kinds share. A metric is None where it is undefined.

    Attributes:
        data: The name of the data set.
        split: The name of the split.
        count: The number of records.
    """

    data: str
    split: str
    count: int

    @property
    def metrics(self) -> dict[str, float | None]:
        """The metrics over all tags or outputs, by name."""
        excluded = ("data", "split", "count", "per_class", "per_output")
        return {name: value for name, value in vars(self).items() if name not in excluded}

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The name and the metrics of each tag or output."""
        rows: list[dict[str, Any]] = vars(self).get("per_class") or vars(self)["per_output"]
        return rows

    def to_json(self) -> dict[str, Any]:
        """Return the output of `trainer eval --json`."""
        return asdict(self)


@dataclass(frozen=True)
class MultiLabelScores(TargetScores):
    """A multilabel model's metrics on one split.

    Attributes:
        mean_average_precision: The mean of the tags' average precisions.
        macro_f1: The mean of the tags' F1 scores, at a probability threshold of 0.5.
        auc: The mean area under the ROC curve.
        accuracy: The fraction of the records with every tag correct.
        per_class: Each tag's `class`, `count`, `average_precision`, `f1`, `recall` and `precision`.
    """

    mean_average_precision: float | None
    macro_f1: float | None
    auc: float | None
    accuracy: float | None
    per_class: list[dict[str, Any]]


@dataclass(frozen=True)
class RegressionScores(TargetScores):
    """A regression model's metrics on one split, each averaged over the outputs.

    Attributes:
        mae: The mean absolute error, in the target's own units.
        rmse: The root mean squared error, likewise.
        r2: The coefficient of determination.
        per_output: Each `output`'s name, `mae`, `rmse` and `r2`.
    """

    mae: float | None
    rmse: float | None
    r2: float | None
    per_output: list[dict[str, Any]]


def create_target_metric(target_type: str) -> Metric:
    """Return the metric whose result `build_target_scores` takes."""
    if target_type == "regression":
        return RegressionErrors()
    return MetricCollection([TagCounts(), RankingMetrics()])


def build_target_scores(
    target_type: str, names: tuple[str, ...], results: Arrays, *, data: str, split: str, count: int
) -> MultiLabelScores | RegressionScores:
    """Convert the `results` for the tags or outputs `names` to plain values."""

    def get_values(*metric_names: str) -> dict[str, Any]:
        return {name: convert_to_json_number(results[name]) for name in metric_names}

    def get_row(prefix: str, index: int, *metric_names: str) -> dict[str, Any]:
        return {
            name: convert_to_json_number(results[f"{prefix}_{name}"][index])
            for name in metric_names
        }

    if target_type == "regression":
        rows = [
            {"output": name, **get_row("output", index, "mae", "rmse", "r2")}
            for index, name in enumerate(names)
        ]
        values = get_values("mae", "rmse", "r2")
        return RegressionScores(data, split, count, **values, per_output=rows)
    rows = [
        {"class": name, "count": int(results["class_count"][index])}
        | get_row("class", index, "average_precision", "f1", "recall", "precision")
        for index, name in enumerate(names)
    ]
    values = get_values("mean_average_precision", "macro_f1", "auc", "accuracy")
    return MultiLabelScores(data, split, count, **values, per_class=rows)
