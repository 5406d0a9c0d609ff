"""Reads LMDBs and runs the duplicate matcher, for `audit` and for duplicate-aware splitting."""

import hashlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Set
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from datatools.core.records import Batch
from datatools.duplicates.descriptors import (
    MIN_IMAGE_SIDE,
    SQUARED_FREQUENCIES,
    compute_descriptors,
)
from datatools.duplicates.matching import match_images
from datatools.formats.lmdb_reader import open_lmdb
from datatools.formats.lmdb_scanner import scan_lmdb
from datatools.images.quantization import compute_value_range, quantize_images

# An image is blank if the range of each channel is at most this, on a scale of 0 to 255.
_MAX_BLANK_RANGE = 10
_DIGEST_BYTES = 16


class ImageIndex:
    """The label, digest and descriptor of each record in several LMDBs, and their matches.

    Record indices run through the LMDBs in order; `split_slices` gives the range of each.

    Args:
        lmdb_paths: The LMDB of each split.
        on_batch: Called with the split name and each batch that is read.

    Raises:
        DataError: An LMDB or one of its records cannot be read.
    """

    def __init__(
        self, lmdb_paths: Mapping[str, Path], on_batch: Callable[[str, Batch], None] | None = None
    ) -> None:
        self._readers = {split: open_lmdb(path) for split, path in lmdb_paths.items()}
        offsets = [0, *itertools.accumulate(reader.count for reader in self._readers.values())]
        slices = itertools.starmap(slice, itertools.pairwise(offsets))
        self.split_slices = dict(zip(lmdb_paths, slices, strict=True))
        record_count = offsets[-1]
        self.labels = np.empty(record_count, np.int32)
        self.shorter_sides = np.empty(record_count, np.int32)
        self.is_blank = np.empty(record_count, bool)
        self.digests = np.empty(record_count, f"V{_DIGEST_BYTES}")
        self.descriptors = np.empty((record_count, len(SQUARED_FREQUENCIES)), np.float16)
        self._value_range = compute_value_range(
            batch.pixels
            for reader in self._readers.values()
            if reader.read_first_record().pixels.dtype != np.uint8
            for batch in scan_lmdb(reader.path)
        )
        start = 0
        # The matrix products are small, so it is faster to run several single-threaded ones.
        with threadpool_limits(1, "blas"):
            for split, path in lmdb_paths.items():
                for batch in scan_lmdb(path, title=f"indexing {split}"):
                    self._add_batch(batch, slice(start, start + len(batch.keys)))
                    start += len(batch.keys)
                    if on_batch:
                        on_batch(split, batch)
            is_comparable = ~self.is_blank & (self.shorter_sides >= MIN_IMAGE_SIDE)
            self.median_side = int(np.median(self.shorter_sides))
            self.matches = match_images(
                self.digests, self.descriptors, is_comparable, self.median_side
            )

    def _add_batch(self, batch: Batch, record_slice: slice) -> None:
        images = quantize_images(batch.pixels, self._value_range)
        self.labels[record_slice] = batch.labels
        self.shorter_sides[record_slice] = min(images.shape[2:])
        self.is_blank[record_slice] = np.ptp(images, axis=(2, 3)).max(axis=1) <= _MAX_BLANK_RANGE
        self.descriptors[record_slice] = compute_descriptors(images)
        digests = []
        shape_hasher = hashlib.sha256(repr(batch.pixels.shape[1:]).encode())
        for image in np.ascontiguousarray(batch.pixels):
            hasher = shape_hasher.copy()
            hasher.update(image)
            digests.append(hasher.digest()[:_DIGEST_BYTES])
        self.digests[record_slice] = digests

    def read_keys(self, split: str, record_indices: Set[int]) -> Iterator[tuple[int, bytes]]:
        """Yield the index and LMDB key of each of `record_indices` that is in `split`.

        Keys have no size limit, so they are read again instead of being held in memory.
        """
        start, stop = self.split_slices[split].start, self.split_slices[split].stop
        last_index = max((index for index in record_indices if start <= index < stop), default=-1)
        items = self._readers[split].items()
        for index, (key, _) in zip(range(start, last_index + 1), items, strict=False):
            if index in record_indices:
                yield index, key
