"""The statistics and the fingerprint of a split, accumulated batch by batch."""

import hashlib
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.core.annotations import Annotations
from datatools.core.records import Batch

# The largest number of squared uint8 pixels whose sum fits in a uint32.
_MAX_UINT32_SUM_COUNT = 2**32 // 255**2


def compute_image_digests(batch: Batch) -> list[bytes]:
    """Hash the pixels of each image. `--split` orders by these, so they must not change."""
    return [hashlib.sha256(image).digest()[:16] for image in np.ascontiguousarray(batch.pixels)]


class Fingerprint:
    """The SHA-256 of a split's record values, in key order.

    With targets or groups, it is the SHA-256 of three digests: the values', and each of theirs.
    """

    def __init__(self) -> None:
        self._hash, self._target_hash, self._group_hash = (hashlib.sha256() for _ in range(3))
        self._has_annotations = False

    def add_batch(self, batch: Batch) -> None:
        self._hash.update(b"".join(batch.values))
        self.add_annotations(batch.annotations)

    def add_annotations(self, annotations: Annotations) -> None:
        """Add the next records' annotations, for batches that were read without them."""
        self._has_annotations |= bool(annotations)
        if annotations.targets is not None:
            self._target_hash.update(annotations.targets.astype("<f4").tobytes())
        if annotations.groups is not None:
            self._group_hash.update("".join(f"{name}\n" for name in annotations.groups).encode())

    def __str__(self) -> str:
        if not self._has_annotations:
            return self._hash.hexdigest()
        hashes = (self._hash, self._target_hash, self._group_hash)
        return hashlib.sha256(b"".join(part.digest() for part in hashes)).hexdigest()


class MeanAccumulator:
    """Accumulates the mean of each pixel, or of its square. Sums of integers are exact."""

    def __init__(self) -> None:
        self.count = 0
        self._sum: NDArray[np.float64] = np.zeros(())

    def add_values(self, values: NDArray[Any]) -> None:
        """Add N, C, H, W values: floats, uint8 pixels or their squares."""
        fits_uint32 = values.dtype.kind == "u" and len(values) <= _MAX_UINT32_SUM_COUNT
        self._sum = self._sum + values.sum(axis=0, dtype=np.uint32 if fits_uint32 else np.float64)
        self.count += len(values)

    def compute_mean_image(self) -> NDArray[np.float32]:
        """Return the mean as C, H, W."""
        return (self._sum / self.count).astype(np.float32)

    def compute_channel_means(self) -> NDArray[np.float64]:
        means: NDArray[np.float64] = self._sum.mean(axis=(1, 2)) / self.count
        return means


class TargetMoments:
    """Accumulates the mean and the standard deviation of each column of N, K targets."""

    def __init__(self) -> None:
        self._count = 0
        self._origin: NDArray[np.float64] = np.zeros(0)
        self._sums: NDArray[np.float64] = np.zeros(())

    def add_targets(self, targets: NDArray[np.float32]) -> None:
        if not self._count:  # offsets from one row avoid cancellation when the mean is large
            self._origin = targets[0].astype(np.float64)
        offsets = targets - self._origin
        self._sums = self._sums + np.stack([offsets.sum(axis=0), np.square(offsets).sum(axis=0)])
        self._count += len(targets)

    def compute_mean_and_std(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Return both to nine significant digits."""
        mean_offset, mean_square = self._sums / self._count
        mean, std = (
            tuple(float(f"{value:.9g}") for value in values)
            for values in (
                self._origin + mean_offset,
                np.sqrt(np.maximum(mean_square - mean_offset**2, 0)),
            )
        )
        return mean, std


class SplitStatistics:
    """Accumulates a split's count, label counts, fingerprint, mean and standard deviation."""

    def __init__(self) -> None:
        self.label_counts: Counter[int] = Counter()  # with targets, each column's nonzero values
        self.target_moments = TargetMoments()
        self.fingerprint = Fingerprint()
        self._pixels, self._squares = MeanAccumulator(), MeanAccumulator()

    @property
    def count(self) -> int:
        return self._pixels.count

    def add_batch(self, batch: Batch) -> None:
        if (targets := batch.annotations.targets) is None:
            self.label_counts.update(batch.labels.tolist())
        else:
            self.label_counts.update(dict(enumerate(np.count_nonzero(targets, axis=0).tolist())))
            self.target_moments.add_targets(targets)
        self.fingerprint.add_batch(batch)
        self._pixels.add_values(batch.pixels)
        square_dtype = np.uint16 if batch.pixels.dtype == np.uint8 else np.float64
        self._squares.add_values(np.square(batch.pixels, dtype=square_dtype))

    def compute_mean_image(self) -> NDArray[np.float32]:
        """Return the mean of each pixel as C, H, W."""
        return self._pixels.compute_mean_image()

    def compute_channel_statistics(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Return the mean and the standard deviation of each channel, to six decimals."""
        mean = self._pixels.compute_channel_means()
        std = np.sqrt(np.maximum(self._squares.compute_channel_means() - mean**2, 0))
        return tuple(mean.round(6).tolist()), tuple(std.round(6).tolist())
