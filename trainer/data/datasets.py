"""The NumPy source of samples that an engine's input pipeline wraps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from datatools.storage.dataset import Records
from trainer.data import rng
from trainer.data.samplers import Indices, InOrder, Sampler

Arrays = dict[str, NDArray[Any]]

_CHUNK_BYTES = 64 << 20


class Samples(Protocol):
    """An infinite sequence of samples, with random access from any thread.

    A position is an index into that sequence, so epoch `e` starts at position `e * len(samples)`.
    """

    def __len__(self) -> int:
        """Return the number of samples in one epoch."""

    def read_samples(self, positions: Indices) -> Arrays:
        """Return the named inputs at `positions`, each of shape (*positions.shape, ...)."""


@runtime_checkable
class DeviceCacheable(Samples, Protocol):
    """Samples whose large inputs are rows of constant arrays, which may be cached on a device."""

    @property
    def cache_byte_count(self) -> int:
        """The total size of the constant arrays."""

    def read_cache_chunks(self) -> Iterator[Arrays]:
        """Yield consecutive rows of the constant arrays, so that the host need not hold all."""

    def read_indexed_samples(self, positions: Indices) -> Arrays:
        """Return what `read_samples` does, but with row indices for the cacheable inputs."""


def get_sample_byte_count(samples: Samples) -> int:
    """Return the total size of the inputs of one sample."""
    return sum(array.nbytes for array in samples.read_samples(np.arange(1)).values())


@dataclass(frozen=True)
class LabelledImages:
    """`DeviceCacheable` samples with the inputs `image`, `label` and optionally `random_values`.

    `label` holds rows of `Records.targets`: class indices, tags or numbers.

    Attributes:
        records: The split to read from.
        record_indices: The records that make up one epoch.
        sampler: Maps positions to indices into `record_indices`.
        seed: The seed of the sampler and of the random values.
        random_value_count: The uniform random values for each sample, for augmentation.
        alternation_mask: For each random value, its transform's `alternates`.
    """

    records: Records
    record_indices: Indices
    sampler: Sampler = InOrder()  # noqa: RUF009
    seed: int = 0
    random_value_count: int = 0
    alternation_mask: tuple[bool, ...] = ()

    def __len__(self) -> int:
        return len(self.record_indices)

    def read_samples(self, positions: Indices) -> Arrays:
        arrays = self.read_indexed_samples(positions)
        images = self.records.images(arrays["image"].ravel())
        return arrays | {"image": images.reshape(*positions.shape, *self.records.shape)}

    @property
    def cache_byte_count(self) -> int:
        return len(self.records) * math.prod(self.records.shape) * self.records.dtype.itemsize

    def read_cache_chunks(self) -> Iterator[Arrays]:
        if self.records.cached_images is not None:
            yield {"image": self.records.cached_images}
            return
        chunk_count = min(math.ceil(self.cache_byte_count / _CHUNK_BYTES), len(self.records))
        for indices in np.array_split(np.arange(len(self.records)), chunk_count):
            yield {"image": self.records.images(indices)}

    def read_indexed_samples(self, positions: Indices) -> Arrays:
        sample_indices = self.sampler(positions.ravel(), len(self), self.seed)
        indices = self.record_indices[sample_indices.reshape(positions.shape)]
        arrays: Arrays = {"image": indices, "label": self.records.targets[indices]}
        if self.random_value_count:
            counters = positions[..., None], np.arange(self.random_value_count)
            arrays["random_values"] = rng.generate_uniform(self.seed, "augmentation", *counters)
        if (columns := np.flatnonzero(self.alternation_mask)).size:
            record_values = rng.generate_uniform(self.seed, "records", indices[..., None], columns)
            epoch_shift = (positions[..., None] // len(self) % 2).astype(np.float32) / 2
            arrays["random_values"][..., columns] = (record_values + epoch_shift) % 1
        return arrays
