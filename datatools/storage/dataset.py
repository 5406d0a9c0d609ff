"""A stored data set: its manifest, its mean, and random access to its records."""

import math
import operator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from datatools.core import manifest
from datatools.core.manifest import MANIFEST_FILENAME, MEAN_FILENAME, Channels, Manifest
from datatools.core.records import to_nhwc_rgb
from datatools.core.splits import require_split
from datatools.core.statistics import Fingerprint
from datatools.errors import DataError, OptionRequiredError
from datatools.formats import binaryproto, registry
from datatools.formats.annotations import read_annotations
from datatools.formats.lmdb_reader import get_data_file, open_lmdb
from datatools.storage import transaction
from datatools.utils import filesystem
from datatools.utils.environment import StrPath
from datatools.utils.formatting import format_chw_as_hwc, format_dimensions
from datatools.utils.progress import Progress

# A split with more bytes of pixels than this is read from its database as it is needed.
MEMORY_LIMIT = 256 << 20


class Records:
    """Random access to one LMDB. The constructor reads and validates every record once.

    Attributes:
        labels: The N labels, as int32. They are all 0 unless the target type is `class`.
        targets: N, K float32 values for `multilabel` (0 or 1) and `regression`; else `labels`.
        groups: The N names from `--group-column`, or None.
        shape: The height, width and channel count of every image.
        dtype: uint8 or float32.
        fingerprint: The SHA-256 of the records' values, targets and groups, in key order.
    """

    def __init__(self, path: Path, channels: Channels) -> None:
        self._reader, self._channels = open_lmdb(path), channels
        self._path, self._file_identity = path.absolute(), _identify_file(path)
        record_count = self._reader.count
        self.labels = np.empty(record_count, np.int32)
        annotations = read_annotations(path)
        self.targets: NDArray[Any] = (
            self.labels if annotations.targets is None else annotations.targets
        )
        self.groups = annotations.groups
        # All the images, if they fit in MEMORY_LIMIT.
        self.cached_images: NDArray[Any] | None = None
        # The keys are concatenated, which takes far less memory than a list.
        keys, key_lengths = bytearray(), np.zeros(record_count + 1, np.int64)
        fingerprint, start = Fingerprint(), 0
        with Progress(f"reading {path.name}", record_count, " records") as progress:
            for batch in self._reader.iterate_batches(interleaved=True):
                images, stop = to_nhwc_rgb(batch.pixels, channels), start + len(batch.keys)
                if start == 0:
                    self.shape: tuple[int, ...] = images.shape[1:]
                    self.dtype: np.dtype[Any] = images.dtype
                    if record_count * math.prod(self.shape) * images.itemsize <= MEMORY_LIMIT:
                        self.cached_images = np.empty((record_count, *self.shape), self.dtype)
                keys += b"".join(batch.keys)
                key_lengths[start + 1 : stop + 1] = list(map(len, batch.keys))
                if self.cached_images is not None:
                    _copy_images(images, self.cached_images[start:stop])
                self.labels[start:stop] = batch.labels
                fingerprint.add_batch(batch)
                progress.advance(stop - start)
                start = stop
        key_ends = key_lengths.cumsum()
        self._keys, self._key_spans = bytes(keys), np.stack([key_ends[:-1], key_ends[1:]], axis=1)
        fingerprint.add_annotations(annotations)
        self.fingerprint = str(fingerprint)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: SupportsIndex) -> tuple[NDArray[Any], Any]:
        """Return one H, W, C image in RGB order, and its target. Both are copies."""
        position = range(len(self))[operator.index(index)]
        target = self.targets[position]
        target = target.copy() if target.ndim else np.int64(target)
        return self.images(np.array([position]))[0], target

    def __repr__(self) -> str:
        # Grain compares this text when it restores an iterator's checkpoint.
        return f"Records(count={len(self)}, fingerprint={self.fingerprint!r})"

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the open database and the pixels, which another process reads as needed."""
        return vars(self) | {"_reader": None, "cached_images": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reader = open_lmdb(self._path)
        is_same_file = _identify_file(self._path) == self._file_identity
        if not (is_same_file or Records(self._path, None).fingerprint == self.fingerprint):
            raise DataError(f"{self._path} has changed since it was opened; open it again")

    def images(self, indices: NDArray[np.integer]) -> NDArray[Any]:
        """Return the images at `indices` as N, H, W, C, in RGB order."""
        if self.cached_images is not None:
            return self.cached_images.take(indices, axis=0)
        keys = (self._keys[start:stop] for start, stop in self._key_spans[indices].tolist())
        images = to_nhwc_rgb(self._reader.read_batch(keys, interleaved=True).pixels, self._channels)
        if images.flags.c_contiguous:
            return images
        return _copy_images(images, np.empty(images.shape, self.dtype))


def _identify_file(lmdb_path: Path) -> tuple[int, int, int]:
    status = get_data_file(lmdb_path).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _copy_images(images: NDArray[Any], target: NDArray[Any]) -> NDArray[Any]:
    if images.flags.c_contiguous:
        target[...] = images
        return target
    # Copying whole channels is several times faster than NumPy's inner loop over three values.
    for channel in range(images.shape[-1]):
        target[..., channel] = images[..., channel]
    return target


@dataclass(frozen=True)
class ExternalLmdbs:
    """The paths and the mean of LMDBs that are read in place, with no data set directory."""

    location: str
    lmdbs: dict[str, Path]
    mean: NDArray[np.float32] = field(compare=False)  # C, H, W in the stored order


@dataclass(frozen=True)
class Dataset:
    """A stored data set, from `open_dataset` or `convert`."""

    path: Path  # its directory, or its first LMDB if it is read in place
    manifest: Manifest
    in_place: ExternalLmdbs | None = None

    @property
    def location(self) -> str:
        """The argument that makes `resolve` open this data set from any working directory."""
        return self.in_place.location if self.in_place else str(self.path.resolve())

    def get_lmdb_path(self, split: str) -> Path:
        """Return the LMDB of `split`, or raise `DataError` if there is none."""
        require_split(split, self.manifest.splits, self.path)
        if self.in_place:
            return self.in_place.lmdbs[split]
        if "lmdb" not in self.manifest.stored_as:
            raise OptionRequiredError(f"{self.path} has no LMDB; convert it again with --lmdb")
        return self.path / registry.get_entry_name("lmdb", self.manifest.name, split)

    def records(self, split: str) -> Records:
        """Open a split for random access.

        Raises:
            DataError: The split is missing or damaged, or its fingerprint is not the manifest's.
        """
        records = Records(self.get_lmdb_path(split), self.manifest.channels)
        self.require_fingerprint(split, records.fingerprint)
        return records

    def require_fingerprint(self, split: str, fingerprint: str) -> None:
        if fingerprint != self.manifest.splits[split].fingerprint:
            raise OptionRequiredError(
                f"the records in {self.get_lmdb_path(split)} are not those that "
                f"{MANIFEST_FILENAME} describes. "
                "Convert the data set again with --force."
            )

    def read_mean_image(self) -> NDArray[np.float32]:
        """Return the stored mean as H, W, C, in RGB order.

        Raises:
            DataError: The mean file is invalid, or its shape is not the images'.
        """
        stored_mean = (
            self.in_place.mean
            if self.in_place
            else binaryproto.read_mean(self.path / MEAN_FILENAME)
        )
        mean: NDArray[np.float32] = to_nhwc_rgb(stored_mean[None], self.manifest.channels)[0]
        if mean.shape != self.manifest.shape:
            raise DataError(
                f"{self.path / MEAN_FILENAME} is {format_chw_as_hwc(stored_mean.shape)}, "
                "but the images are "
                f"{format_dimensions(self.manifest.shape)}"
            )
        return mean


def open_dataset(path: StrPath) -> Dataset:
    """Open the data set in the directory `path`, after completing any interrupted commit.

    Raises:
        DataError: The directory has no valid `dataset.json`.
    """
    directory = Path(path).expanduser()
    transaction.recover_transaction(directory)
    if not filesystem.is_file(directory / MANIFEST_FILENAME):
        raise DataError(
            f"{directory} is not a data set: there is no {directory / MANIFEST_FILENAME}"
        )
    return Dataset(directory, manifest.read_manifest(directory))
