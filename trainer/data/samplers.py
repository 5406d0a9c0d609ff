"""Samplers, which map each position in a run's infinite sample sequence to a record."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from trainer.data import rng

Indices = NDArray[np.int64]


class Sampler(Protocol):
    """A recipe's `order`."""

    def __call__(self, positions: Indices, record_count: int, seed: int) -> Indices:
        """Return the index, below `record_count`, of the record at each position."""


@dataclass(frozen=True)
class InOrder:
    """The stored order in every epoch, as Caffe reads a database."""

    def __call__(self, positions: Indices, record_count: int, seed: int) -> Indices:
        return positions % record_count


@dataclass(frozen=True)
class Shuffled:
    """A new permutation of the records in each epoch. A batch may span two epochs."""

    def __call__(self, positions: Indices, record_count: int, seed: int) -> Indices:
        epochs, offsets = np.divmod(positions, record_count)
        indices = np.empty_like(positions)
        for epoch in np.unique(epochs).tolist():
            in_epoch = epochs == epoch
            indices[in_epoch] = _generate_permutation(record_count, seed, epoch)[offsets[in_epoch]]
        return indices


@lru_cache(maxsize=2)
def _generate_permutation(record_count: int, seed: int, epoch: int) -> Indices:
    # SplitMix64 never repeats within a stream, so there are no ties for the sort to break.
    return np.argsort(rng.generate_bits(seed, "order", epoch, np.arange(record_count)))
