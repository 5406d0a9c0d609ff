"""Adds to each training sample a partner, for the transforms that mix two samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from trainer.data import rng
from trainer.data.datasets import Arrays, DeviceCacheable
from trainer.data.samplers import Indices

PARTNER_PREFIX = "partner_"


@dataclass(frozen=True)
class PairedSamples:
    """`DeviceCacheable` samples with each input twice: as NAME, and as `partner_NAME`.

    The partner is a uniformly chosen other sample of the same epoch. It depends on `seed` and the
    position alone, and so not on the batch size or on how a batch is divided among replicas.
    """

    samples: DeviceCacheable
    seed: int

    def __len__(self) -> int:
        return len(self.samples)

    def read_samples(self, positions: Indices) -> Arrays:
        return self._read_pairs(self.samples.read_samples, positions)

    @property
    def cache_byte_count(self) -> int:
        return self.samples.cache_byte_count

    def read_cache_chunks(self) -> Iterator[Arrays]:
        return self.samples.read_cache_chunks()

    def read_indexed_samples(self, positions: Indices) -> Arrays:
        return self._read_pairs(self.samples.read_indexed_samples, positions)

    def _read_pairs(self, read_arrays: Callable[[Indices], Arrays], positions: Indices) -> Arrays:
        sample_count = len(self)
        bits = rng.generate_bits(self.seed, "partners", positions)
        distances = 1 + (bits % np.uint64(max(sample_count - 1, 1))).astype(np.int64)
        epoch_starts = positions - positions % sample_count
        partners = read_arrays(epoch_starts + (positions + distances) % sample_count)
        return read_arrays(positions) | {
            PARTNER_PREFIX + name: values for name, values in partners.items()
        }
