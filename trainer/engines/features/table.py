"""The features of each view of each record in a split, and training samples that read them."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.storage import dataset
from datatools.utils.log import get_logger
from datatools.utils.progress import Progress
from trainer.data.datasets import Arrays, LabelledImages
from trainer.data.samplers import Indices
from trainer.engines.features.extractor import FeatureExtractor, compute_input_key

logger = get_logger(__name__)

InputReader = Callable[[Indices, Indices], NDArray[Any]]
"""Maps N record indices and N view indices to N inputs of a frozen model."""

_CHUNK_SIZE = 64  # A kill loses at most one chunk's work.
# Larger features are maps or tokens, whose layers take far longer than reading the cache does.
_MIN_STREAMED_ROW_BYTES = 32 << 10


class FeatureTable:
    """Reads features from the cache, or else computes them.

    If all fit in memory, it keeps those that are small or that the cache has no room for.

    Args:
        extractor: The frozen model.
        read_inputs: Returns the model's inputs.
        record_count: The records in the split.
        view_count: The views of each record.
        input_keys: The known cache keys of the inputs, by row. The table adds to it.

    Attributes:
        computed_count: How many inputs the model has run on.
    """

    def __init__(
        self,
        extractor: FeatureExtractor,
        read_inputs: InputReader,
        record_count: int,
        view_count: int = 1,
        input_keys: dict[int, bytes] | None = None,
    ) -> None:
        self._extractor, self._read_inputs, self._view_count = extractor, read_inputs, view_count
        self._shape, row_count = extractor.output_shape, record_count * view_count
        self._keys = {} if input_keys is None else input_keys
        self._was_loaded = np.zeros(row_count, bool)
        row_bytes = 4 * math.prod(self._shape)
        self._fits_memory = row_count * row_bytes <= dataset.MEMORY_LIMIT
        self._rows: NDArray[np.float32] | None = None
        if self._fits_memory and row_bytes < _MIN_STREAMED_ROW_BYTES:
            self._allocate_rows()
        self._is_cache_full = False
        self._lock = threading.Lock()
        self.computed_count = 0

    def read_features(self, record_indices: Indices, view_indices: Indices) -> NDArray[np.float32]:
        """Return the features for two index arrays of shape (N,). Any thread may call it."""
        return self._read_rows(record_indices * self._view_count + view_indices)

    def precompute(
        self, record_indices: Indices, view_count: int, title: str, stop: threading.Event | None
    ) -> None:
        """Compute the first `view_count` views of some records, as far as they can be stored."""
        rows = (record_indices[:, None] * self._view_count + np.arange(view_count)).ravel()
        rows = rows[~self._was_loaded[rows]]
        initial_count = self.computed_count
        with Progress(title, len(rows), " images") as progress:
            for start in range(0, len(rows), _CHUNK_SIZE):
                if stop and stop.is_set():
                    return
                progress.advance(len(self._read_rows(rows[start : start + _CHUNK_SIZE])))
                if self._is_cache_full and not self._fits_memory:
                    logger.info("the feature cache is full or disabled, so each epoch is slower")
                    return
        self._extractor.release_memory()
        if len(rows):
            count = self.computed_count - initial_count
            logger.info(f"{title}: {count:,} computed, {len(rows) - count:,} from the cache")

    def _allocate_rows(self) -> None:
        self._rows = np.empty((len(self._was_loaded), *self._shape), np.float32)
        self._was_loaded[:] = False

    def _read_rows(self, rows: Indices) -> NDArray[np.float32]:
        with self._lock:
            if self._rows is None and self._is_cache_full and self._fits_memory:
                self._allocate_rows()
            if self._rows is None:
                return self._load_rows(rows)
            if (missing_rows := np.unique(rows[~self._was_loaded[rows]])).size:
                self._rows[missing_rows] = self._load_rows(missing_rows)
            return self._rows[rows]

    def _load_rows(self, rows: Indices) -> NDArray[np.float32]:
        features = np.empty((len(rows), *self._shape), np.float32)
        for start in range(0, len(rows), _CHUNK_SIZE):
            values = self._load_chunk(rows[start : start + _CHUNK_SIZE].tolist())
            for index, value in enumerate(values, start):
                features[index] = np.frombuffer(value, np.float32).reshape(self._shape)
        self._was_loaded[rows] = True
        return features

    def _load_chunk(self, rows: list[int]) -> list[bytes]:
        inputs: dict[bytes, NDArray[Any]] = {}

        def read_inputs(input_rows: list[int]) -> None:
            if input_rows:
                samples = self._read_inputs(*np.divmod(input_rows, self._view_count))
                for row, sample in zip(input_rows, samples, strict=True):
                    self._keys[row] = key = compute_input_key(sample)
                    inputs[key] = sample

        read_inputs([row for row in rows if row not in self._keys])
        keys = [self._keys[row] for row in rows]
        values = self._extractor.cache.read_values(keys)
        if missing := {key: row for key, row in zip(keys, rows, strict=True) if key not in values}:
            read_inputs([row for key, row in missing.items() if key not in inputs])
            outputs = self._extractor.compute_features([inputs[key] for key in missing])
            computed = dict(zip(missing, map(np.ndarray.tobytes, outputs), strict=True))
            self._is_cache_full = not self._extractor.cache.write_values(computed)
            self.computed_count += len(computed)
            values |= computed
        return [values[key] for key in keys]


@dataclass(frozen=True)
class FeatureSamples:
    """The inputs of `samples`, with features as `image`. Each epoch has a record's next view."""

    samples: LabelledImages
    table: FeatureTable
    view_count: int = 1

    def __len__(self) -> int:
        return len(self.samples)

    def read_samples(self, positions: Indices) -> Arrays:
        samples = replace(self.samples, random_value_count=0, alternation_mask=())
        arrays = samples.read_indexed_samples(positions)
        record_indices = arrays["image"].ravel()
        view_indices = (record_indices + positions.ravel() // len(self)) % self.view_count
        features = self.table.read_features(record_indices, view_indices)
        return arrays | {"image": features.reshape(*positions.shape, *features.shape[1:])}

    def precompute(self, title: str, stop: threading.Event | None = None) -> None:
        """Compute the features of every view of every record, until `stop` is set."""
        self.table.precompute(self.samples.record_indices, self.view_count, title, stop)
