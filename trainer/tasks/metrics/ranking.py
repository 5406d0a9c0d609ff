"""Exact ROC AUC and average precision, in memory that does not grow with samples x classes."""

import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainer.data.datasets import Arrays
from trainer.tasks.metrics.base import Metric

_BUFFER_BYTES = 16 << 20


class RankingMetrics(Metric):
    """`auc` and `mean_average_precision` of each class or tag against the rest, averaged.

    Both need every probability, so those beyond `_BUFFER_BYTES` go to a temporary file. `auc` is
    over the classes that have positive and negative samples. As in scikit-learn, a tag that never
    occurs has an average precision of 0, and two classes are ranked by the second's probability.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BUFFER_BYTES)  # noqa: SIM115
        self._close_file = weakref.finalize(self, self._file.close)
        self._pending_rows: list[NDArray[np.float32]] = []
        self._pending_byte_count = 0
        self._chunk_lengths: list[int] = []  # each chunk is stored as classes x samples
        self._class_count = 0

    def update(self, outputs: Arrays) -> None:
        targets, probabilities = outputs["targets"], outputs["predictions"]
        if targets.ndim == 1:
            targets = targets[:, None] == np.arange(probabilities.shape[1])
            if probabilities.shape[1] == 2:
                targets, probabilities = targets[:, 1:], probabilities[:, 1:]
        # A probability is never negative, so its sign bit can mark the positive samples.
        rows = np.copysign(probabilities, np.where(targets, np.float32(-1), np.float32(1)))
        self._class_count = rows.shape[1]
        self._pending_rows.append(rows.astype(np.float32, copy=False))
        self._pending_byte_count += rows.nbytes
        if self._pending_byte_count >= _BUFFER_BYTES:
            self._write_chunk()

    def result(self) -> Arrays:
        self._write_chunk()
        aucs, precisions = np.array([_rank_samples(row) for row in self._read_classes()]).T
        self._close_file()
        defined_aucs = aucs[~np.isnan(aucs)]
        return {
            "auc": np.array(defined_aucs.mean() if defined_aucs.size else np.nan),
            "mean_average_precision": precisions.mean(),
            "class_average_precision": precisions,
        }

    def _write_chunk(self) -> None:
        if self._pending_rows:
            rows = np.concatenate(self._pending_rows)
            self._pending_rows, self._pending_byte_count = [], 0
            self._file.write(np.ascontiguousarray(rows.T).data)
            self._chunk_lengths.append(len(rows))

    def _read_classes(self) -> Iterator[NDArray[np.float32]]:
        """Yield the signed probabilities of all samples, one class at a time."""
        block_size = max(1, _BUFFER_BYTES // (4 * sum(self._chunk_lengths)))
        for first_class in range(0, self._class_count, block_size):
            class_count = min(block_size, self._class_count - first_class)
            parts, chunk_offset = [], 0
            for length in self._chunk_lengths:
                self._file.seek(4 * (chunk_offset + first_class * length))
                content = self._file.read(4 * class_count * length)
                parts.append(np.frombuffer(content, np.float32).reshape(class_count, length))
                chunk_offset += self._class_count * length
            yield from np.concatenate(parts, axis=1)


def _rank_samples(signed_probabilities: NDArray[np.float32]) -> tuple[Any, Any]:
    """Return the AUC and the average precision of one class. Tied samples share a threshold."""
    is_positive = np.signbit(signed_probabilities)
    if not is_positive.any():
        return np.nan, 0.0
    if np.isnan(signed_probabilities).any():
        return np.nan, np.nan
    positives = np.sort(-signed_probabilities[is_positive])
    negatives = np.sort(signed_probabilities[~is_positive])
    lower_counts = negatives.searchsorted(positives, "left")
    true_positives = len(positives) - positives.searchsorted(positives, "left")
    precision = np.mean(true_positives / (true_positives + len(negatives) - lower_counts))
    if not negatives.size:
        return np.nan, precision
    win_counts = (lower_counts + negatives.searchsorted(positives, "right")) / 2
    return win_counts.mean() / len(negatives), precision
