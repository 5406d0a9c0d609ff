"""The interface of a metric, and the metrics that only combine or average."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainer.data.datasets import Arrays


class Metric(ABC):
    """Accumulates batches of per-sample outputs into named values.

    In a cluster, each worker's instance receives the outputs of all workers.
    """

    @abstractmethod
    def update(self, outputs: Arrays) -> None:
        """Add one batch. Each array in `outputs` has the shape (samples, ...).

        `predictions` is N, K probabilities or values. `targets` is N class indices, or else N, K.
        """

    @abstractmethod
    def result(self) -> Arrays:
        """Return the values over all samples, by name. Call it once, after the last batch."""


class MeanOutputs(Metric):
    """The float64 mean over all samples of each output in `names`, or of every output."""

    def __init__(self, names: Collection[str] | None = None) -> None:
        self._names = names
        self._sums: Arrays = {}
        self._sample_count = 0

    def update(self, outputs: Arrays) -> None:
        names = list(outputs if self._names is None else self._names)
        for name in names:
            self._sums[name] = self._sums.get(name, 0) + outputs[name].sum(0, dtype=np.float64)
        self._sample_count += len(outputs[names[0]])

    def result(self) -> Arrays:
        return {name: total / self._sample_count for name, total in self._sums.items()}


class MetricCollection(Metric):
    """Several metrics that receive the same batches. `names` selects among their results."""

    def __init__(self, metrics: Sequence[Metric], names: Collection[str] | None = None) -> None:
        self._metrics, self._names = metrics, names

    def update(self, outputs: Arrays) -> None:
        for metric in self._metrics:
            metric.update(outputs)

    def result(self) -> Arrays:
        results = {
            name: value for metric in self._metrics for name, value in metric.result().items()
        }
        return results if self._names is None else {name: results[name] for name in self._names}


def compute_metric(metric: Metric, batches: Iterable[Arrays]) -> Arrays:
    """Update `metric` with the outputs of each batch, and return its result."""
    for outputs in batches:
        metric.update(outputs)
    return metric.result()


def divide_or_nan(numerators: Any, denominators: Any) -> NDArray[np.float64]:
    """Divide elementwise, with NaN where the denominator is zero."""
    quotients = np.full(np.shape(denominators), np.nan)
    np.divide(numerators, denominators, out=quotients, where=denominators != 0)
    return quotients
