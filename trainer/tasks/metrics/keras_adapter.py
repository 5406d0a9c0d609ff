"""Computes a Keras metric, or a function, from the predictions of a whole split."""

import re
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from trainer.compat.keras import get_load_error_reason
from trainer.data.datasets import Arrays
from trainer.errors import RecipeError
from trainer.models import graph
from trainer.tasks.heads import BinaryHead, Head, SoftmaxHead
from trainer.tasks.metrics.base import Metric

# An eager Keras call takes milliseconds, so small batches are joined up to this many values.
_CHUNK_VALUE_COUNT = 1 << 16
# The Keras metrics that compare the classes, and so take both columns of two classes.
_MULTICLASS_METRIC_PATTERN = re.compile("categorical|f1|fbeta|onehot|kldiv|kl_div", re.IGNORECASE)


@dataclass(frozen=True)
class KerasMetricSpec:
    """A Keras metric, and the form of the arguments that it takes.

    Attributes:
        name: Its name in the log.
        metric: The instance, which is reset for each pass.
        takes_labels: Whether `y_true` is N class indices, in place of N, K values.
        takes_one_column: Whether, of two classes, it takes only the second's column.
        takes_logits: Whether `y_pred` is logits.
    """

    name: str
    metric: keras.Metric
    takes_labels: bool = False
    takes_one_column: bool = False
    takes_logits: bool = False

    def update_state(self, targets: NDArray[Any], predictions: NDArray[Any]) -> None:
        """Pass a batch of the outputs that `Metric.update` describes to `metric`."""
        is_class = targets.ndim == 1
        if is_class and not self.takes_labels:
            targets = (targets[:, None] == np.arange(predictions.shape[1])).astype(np.float32)
        if self.takes_one_column:
            targets, predictions = targets[:, 1:], predictions[:, 1:]
        if self.takes_logits:
            is_softmax = is_class and not self.takes_one_column
            complements = 1 if is_softmax else np.maximum(1 - predictions, 1e-7)
            predictions = np.log(np.maximum(predictions, 1e-30) / complements)
        self.metric.update_state(*map(ops.convert_to_tensor, (targets, predictions)))


class KerasMetric(Metric):
    """One pass of `spec.metric`. Each item of a dict or vector result gets a name with a suffix."""

    def __init__(self, spec: KerasMetricSpec) -> None:
        self._spec = spec
        self._pending_batches: list[tuple[NDArray[Any], NDArray[Any]]] = []
        self._pending_value_count = 0
        spec.metric.reset_state()

    def update(self, outputs: Arrays) -> None:
        self._pending_batches.append((outputs["targets"], outputs["predictions"]))
        self._pending_value_count += outputs["predictions"].size
        if self._pending_value_count >= _CHUNK_VALUE_COUNT:
            self._flush_batches()

    def result(self) -> Arrays:
        self._flush_batches()
        name, result = self._spec.name, self._spec.metric.result()
        if not isinstance(result, dict):
            values = np.asarray(result, np.float64)
            if values.size == 1:
                return {name: values.reshape(())}
            result = dict(enumerate(values.ravel()))
        return {f"{name}_{key}": np.asarray(value, np.float64) for key, value in result.items()}

    def _flush_batches(self) -> None:
        if self._pending_batches:
            self._spec.update_state(*map(np.concatenate, zip(*self._pending_batches, strict=True)))
            self._pending_batches, self._pending_value_count = [], 0


def resolve_keras_metric(item: object, head: Head) -> tuple[KerasMetricSpec, list[str]]:
    """Adapt an item of a recipe's `metrics` to `head`, and check it on a small batch.

    Returns:
        The metric, and the names of its results.

    Raises:
        ValueError: `item` is not a Keras metric, the name of one, or a function.
        RecipeError: The metric does not accept the targets and predictions.
    """
    metric = keras.metrics.get(item)
    if not isinstance(metric, keras.Metric):
        function_name = getattr(metric, "__name__", type(metric).__name__).strip("<>")
        module_name = getattr(metric, "__module__", "")
        metric = keras.metrics.MeanMetricWrapper(metric, name=function_name)
        type_name, is_builtin = function_name, graph.is_builtin_module(module_name)
    else:
        type_name = type(metric).__name__
        is_builtin = graph.is_builtin(type(metric)) and type_name != "MeanMetricWrapper"
    name = item if isinstance(item, str) else get_metric_name(metric)
    config = metric.get_config() if is_builtin else {}
    spec = KerasMetricSpec(name, metric, takes_logits=bool(config.get("from_logits")))
    candidates = [spec]
    if head.target.is_class and not is_builtin:
        candidates.insert(0, replace(spec, takes_labels=isinstance(head, SoftmaxHead)))
        if isinstance(head, BinaryHead):
            candidates = [replace(spec, takes_one_column=True)]
    elif head.target.is_class and type_name.lower().startswith("sparse"):
        candidates = [replace(spec, takes_labels=True)]
    elif head.target.is_class and head.output_count <= 2:
        compares_classes = (
            _MULTICLASS_METRIC_PATTERN.search(type_name)
            or config.get("class_id") is not None
            or config.get("top_k")
            or config.get("multi_label")
        )
        candidates = [replace(spec, takes_one_column=not compares_classes)]
    return _select_working_spec(candidates, head)


def get_metric_name(metric: keras.Metric) -> str:
    """Return the name of `metric`, without the counter that Keras adds to a default name."""
    stem = re.sub(r"_\d+$", "", metric.name)
    is_default = stem.replace("_", "") == type(metric).__name__.lower()
    return stem if is_default else str(metric.name)


def wrap_for_pickling(item: object) -> object:
    """Return an object that cloudpickle restores as `item`, an entry of a recipe's `metrics`.

    Keras pickles a metric by class name and configuration, which loses a user's class or function.
    """
    return _PickledMetric(item) if isinstance(item, keras.Metric) else item


@dataclass(frozen=True)
class _PickledMetric:
    metric: keras.Metric

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_metric, (type(self.metric), vars(self.metric))


def _restore_metric(metric_type: Any, attributes: dict[str, Any]) -> Any:
    metric = object.__new__(metric_type)
    vars(metric).update(attributes)
    return metric


def _select_working_spec(
    candidates: list[KerasMetricSpec], head: Head
) -> tuple[KerasMetricSpec, list[str]]:
    column_count = 2 if isinstance(head, BinaryHead) else head.output_count
    sample_count = 4 if column_count == 3 else 3  # so that the axes cannot be confused
    predictions = np.full((sample_count, column_count), 1 / column_count, np.float32)
    targets = np.zeros(sample_count, np.int32) if head.target.is_class else predictions * 0
    for spec in candidates:
        try:
            probe = KerasMetric(spec)
            probe.update({"targets": targets, "predictions": predictions})
            return spec, list(probe.result())
        except Exception as error:  # the user's metric may raise anything
            reason = get_load_error_reason(error)
    raise RecipeError(
        f"the metric {spec.name} fails for a {head.target.type} target with predictions of the "
        f"shape {predictions.shape}: {reason}. Remove it from metrics, or correct it."
    )
