"""Reads a Caffe LMDB without a lock. A truncated or damaged one raises an error, not a signal."""

import itertools
import math
import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import lmdb
import numpy as np
from numpy.typing import NDArray

from datatools.core import keys
from datatools.core.records import Batch, compute_batch_size
from datatools.errors import ContentError, DataError, OptionRequiredError
from datatools.formats import datum, lmdb_probe
from datatools.utils import filesystem
from datatools.utils.formatting import format_chw_as_hwc

DATA_FILE = "data.mdb"
_MAGIC = (0xBEEFC0DE).to_bytes(4, "little")
_MAGIC_OFFSETS = (16, 24)  # after the page header of LMDB 0.9, and of 1.0

DECODER_THREAD_COUNT = min(os.process_cpu_count() or 1, 8)
# Below this many bytes of pixels, handing a record to a thread costs more than decoding it.
_MIN_THREADED_BYTES = 1 << 15
_MIN_RECORDS_PER_THREAD = 4
_ALIGNMENT = 64  # TensorFlow and JAX copy an array that starts elsewhere

KeyValue = tuple[bytes, bytes]  # a key and its value

# LMDB refuses a second open of one file in a process, so its users share a reader.
_readers: WeakValueDictionary[tuple[int, int], LmdbReader] = WeakValueDictionary()
_readers_lock = threading.Lock()


class MixedShapesError(OptionRequiredError):
    """Records that must form one array differ in shape."""


@dataclass(slots=True)
class Record:
    key: bytes
    value: bytes
    pixels: NDArray[Any]  # C, H, W as stored
    label: int

    @property
    def is_encoded(self) -> bool:
        return datum.parse_datum(self.value).encoded

    @property
    def is_slow_to_decode(self) -> bool:
        """Whether it is a compressed image that is large enough to decode in a thread."""
        return self.pixels.nbytes > max(_MIN_THREADED_BYTES, len(self.value))


def is_lmdb(path: Path) -> bool:
    """Whether `path` is a database's directory, its `data.mdb`, or a single-file database."""
    if filesystem.is_file(path / DATA_FILE):
        return True
    if not path.is_file():
        return False
    if path.name == DATA_FILE:
        return True
    with path.open("rb") as stream:
        header = stream.read(max(_MAGIC_OFFSETS) + len(_MAGIC))
    return any(header.startswith(_MAGIC, offset) for offset in _MAGIC_OFFSETS)


def get_database_path(path: Path) -> Path:
    """Return the parent directory for a `data.mdb`, and any other `path` unchanged."""
    return path.parent if path.name == DATA_FILE and path.is_file() else path


def get_data_file(path: Path) -> Path:
    """Return the file that holds the records of the database at `path`."""
    return path / DATA_FILE if path.is_dir() else path


def open_lmdb(path: Path, *, just_written: bool = False) -> LmdbReader:
    """Open a database for reading. It closes when the last reference to the reader is dropped.

    Args:
        path: The database's directory or data file.
        just_written: Whether to skip the check for damaged pages before the first read.

    Raises:
        DataError: `path` is not an LMDB, or is truncated or empty.
    """
    if not is_lmdb(path):
        reason = "it has no LMDB header" if path.is_file() else f"there is no {path / DATA_FILE}"
        raise DataError(f"{path} is not an LMDB: {reason}")
    database_path = get_database_path(path)
    status = get_data_file(path).stat()
    with _readers_lock:
        reader = _readers.get((status.st_dev, status.st_ino)) or LmdbReader(
            database_path, just_written
        )
        _readers[status.st_dev, status.st_ino] = reader
    # A truncated database opens and counts normally; reading it then raises SIGBUS.
    if status.st_size < reader.size:
        raise DataError(
            f"{database_path} is truncated: its data file has {status.st_size:,} of "
            f"{reader.size:,} bytes. Copy or convert it again."
        )
    if not reader.count:
        raise DataError(f"{database_path} has no records")
    return reader


class LmdbReader:
    """An open database, from `open_lmdb`. Its methods raise `DataError` for an invalid record."""

    def __init__(self, path: Path, is_verified: bool) -> None:
        self.path, self._data_file, self._is_verified = (
            path,
            get_data_file(path).absolute(),
            is_verified,
        )
        with self._translate_errors():
            # A small map_size makes LMDB map just the data, whatever the writer asked for.
            self._env = lmdb.open(
                str(self._data_file), map_size=1 << 16, subdir=False, readonly=True, lock=False
            )
            self.count: int = self._env.stat()["entries"]
            self.size: int = (self._env.info()["last_pgno"] + 1) * self._env.stat()["psize"]

    def items(self) -> Iterator[KeyValue]:
        """Yield every key and value, in key order."""
        with self._begin_transaction() as transaction:
            yield from transaction.cursor()

    def iterate_keys(self) -> Iterator[bytes]:
        """Yield every key in order, without reading the values."""
        with self._begin_transaction() as transaction:
            yield from transaction.cursor().iternext(values=False)

    def iterate_labeled_items(self) -> Iterator[tuple[bytes, bytes, int]]:
        """Yield every key, value and label, without decoding the images."""
        for key, value in self.items():
            try:
                yield key, value, datum.parse_datum(value).label
            except ContentError as error:
                raise DataError(
                    error.format_message(keys.format_record_location(self.path, key))
                ) from None

    def read_first_record(self) -> Record:
        return self.decode_record(next(self.items()))

    def read_record(self, key: bytes) -> Record:
        with self._begin_transaction() as transaction:
            return self.decode_record((key, transaction.get(key, b"")))

    def iterate_batches(self, *, interleaved: bool = False) -> Iterator[Batch]:
        """Yield every record in key order, decoded as by `read_batch`."""
        first = self.read_first_record()
        for items in itertools.batched(
            self.items(), compute_batch_size(first.pixels.nbytes), strict=False
        ):
            yield self._decode_batch(list(items), first, interleaved)

    def read_batch(self, record_keys: Iterable[bytes], *, interleaved: bool = False) -> Batch:
        """Return the decoded records of `record_keys`. All must have one shape and one dtype.

        With `interleaved`, the pixels of encoded records have the same values, but are a view of
        N, H, W, C memory in RGB order. That is the decoder's layout, so no transposition is needed.
        """
        with self._begin_transaction() as transaction:
            items = [(key, transaction.get(key, b"")) for key in record_keys]
        return self._decode_batch(items, self.decode_record(items[0]), interleaved)

    def decode_record(self, item: KeyValue) -> Record:
        try:
            return Record(*item, *datum.decode_datum(item[1]))
        except ContentError as error:
            raise DataError(
                error.format_message(keys.format_record_location(self.path, item[0]))
            ) from None

    def _decode_batch(self, items: list[KeyValue], reference: Record, interleaved: bool) -> Batch:
        if batch := decode_uniform_items(items):
            self._require_same_shape_and_dtype(reference, batch.keys[0], batch.pixels[0])
            return batch
        (channel_count, *size), dtype = reference.pixels.shape, reference.pixels.dtype
        labels = np.empty(len(items), np.int32)
        if interleaved and reference.is_encoded:
            images = _allocate_aligned((len(items), *size, channel_count), dtype)
            pixels = images.transpose(0, 3, 1, 2)[:, ::-1]
        else:
            pixels = np.empty((len(items), channel_count, *size), dtype)

        def decode_rows(indices: Iterable[int]) -> None:
            for index in indices:
                record = self.decode_record(items[index])
                self._require_same_shape_and_dtype(reference, record.key, record.pixels)
                pixels[index], labels[index] = record.pixels, record.label

        thread_count = min(DECODER_THREAD_COUNT, len(items) // _MIN_RECORDS_PER_THREAD)
        if thread_count > 1 and reference.is_slow_to_decode:
            # The threads end with the call, since a forked data loader would inherit a dead pool.
            # Each takes consecutive rows, so the error raised is that of the first invalid record.
            with ThreadPoolExecutor(thread_count) as pool:
                list(pool.map(decode_rows, np.array_split(np.arange(len(items)), thread_count)))
        else:
            decode_rows(range(len(items)))
        return Batch([key for key, _ in items], [value for _, value in items], pixels, labels)

    def _require_same_shape_and_dtype(
        self, reference: Record, key: bytes, pixels: NDArray[Any]
    ) -> None:
        if pixels.shape != reference.pixels.shape:
            raise MixedShapesError(
                f"{keys.format_record_location(self.path, key)} is "
                f"{format_chw_as_hwc(pixels.shape)}, but "
                f"record {keys.format_key(reference.key)} is "
                f"{format_chw_as_hwc(reference.pixels.shape)}. "
                "`datatools convert` with --resize HxW gives them one shape."
            )
        if pixels.dtype != reference.pixels.dtype:
            raise DataError(
                f"{keys.format_record_location(self.path, key)} and those before it "
                "mix bytes with floats"
            )

    @contextmanager
    def _begin_transaction(self) -> Iterator[Any]:
        if not self._is_verified:
            lmdb_probe.check_integrity(self._data_file, self.count, self.path)
            self._is_verified = True
        with self._translate_errors(), self._env.begin() as transaction:
            yield transaction

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except lmdb.Error as error:
            raise DataError(f"cannot read {self.path}, which may be damaged: {error}") from None


def _allocate_aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    memory = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _ALIGNMENT)


def decode_uniform_items(items: list[KeyValue]) -> Batch | None:
    """Decode raw uint8 records of one shape as a batch. Return None for any others."""
    values = [value for _, value in items]
    decoded = datum.decode_uniform_batch(values)
    return Batch([key for key, _ in items], values, *decoded) if decoded else None


def stack_records(records: list[Record]) -> Batch:
    """Stack records of one shape and one dtype into a batch."""
    pixels = np.array([record.pixels for record in records])
    labels = np.array([record.label for record in records], np.int32)
    return Batch(
        [record.key for record in records], [record.value for record in records], pixels, labels
    )
