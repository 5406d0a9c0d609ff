"""Reads an LMDB whose records may differ in shape and dtype, or be damaged."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

from datatools.core.records import BATCH_BYTES, Batch, compute_batch_size
from datatools.errors import DataError
from datatools.formats.lmdb_reader import (
    DECODER_THREAD_COUNT,
    KeyValue,
    LmdbReader,
    Record,
    decode_uniform_items,
    open_lmdb,
    stack_records,
)
from datatools.utils.progress import Progress

_MAX_BATCH_SIZE = 8192

# A string, because an exception's traceback would keep the database open.
ErrorMessage = str


def scan_lmdb(
    path: Path, on_damage: Callable[[str], None] | None = None, title: str | None = None
) -> Iterator[Batch]:
    """Yield every record in key order, in batches that each have one shape and one dtype.

    Args:
        path: The database's path.
        on_damage: Called with the error message for each invalid record, which is then skipped.
        title: Replaces the database's name in the progress bar.

    Raises:
        DataError: The database is invalid, or a record is and `on_damage` is None.
    """
    reader = open_lmdb(path)
    with (
        Progress(title or path.name, reader.count, " records") as progress,
        ThreadPoolExecutor(DECODER_THREAD_COUNT) as decoders,
        ThreadPoolExecutor(
            1
        ) as prefetcher,  # reads the next batch while the caller works on this one
    ):
        results = _decode_database(reader, decoders)
        next_result = prefetcher.submit(next, results, None)
        while (result := next_result.result()) is not None:
            next_result = prefetcher.submit(next, results, None)
            if isinstance(result, Batch):
                yield result
                progress.advance(len(result.keys))
            elif on_damage:
                on_damage(result)
            else:
                raise DataError(result)


def _decode_database(reader: LmdbReader, decoders: Executor) -> Iterator[Batch | ErrorMessage]:
    for chunk in _chunk_items(reader.items()):
        if batch := decode_uniform_items(chunk):
            yield batch
        else:
            yield from _group_into_batches(_decode_records(reader, iter(chunk), decoders))


def _chunk_items(items: Iterator[KeyValue]) -> Iterator[list[KeyValue]]:
    chunk, byte_count = [], 0
    for item in items:
        chunk.append(item)
        byte_count += len(item[1])
        if byte_count >= BATCH_BYTES or len(chunk) == _MAX_BATCH_SIZE:
            yield chunk
            chunk, byte_count = [], 0
    if chunk:
        yield chunk


def _decode_records(
    reader: LmdbReader, items: Iterator[KeyValue], decoders: Executor
) -> Iterator[Record | ErrorMessage]:
    def try_decode_record(item: KeyValue) -> Record | ErrorMessage:
        try:
            return reader.decode_record(item)
        except DataError as error:
            return str(error)

    for item in items:
        last_record = try_decode_record(item)
        yield last_record
        while (
            isinstance(last_record, Record)
            and last_record.is_slow_to_decode
            and (chunk := list(itertools.islice(items, 8 * DECODER_THREAD_COUNT)))
        ):
            for last_record in decoders.map(try_decode_record, chunk):
                yield last_record


def _group_into_batches(records: Iterable[Record | ErrorMessage]) -> Iterator[Batch | ErrorMessage]:
    pending_records: list[Record] = []
    shape_and_dtype, capacity = None, 0
    for record in records:
        if isinstance(record, ErrorMessage):
            yield record
            continue
        if (
            len(pending_records) == capacity
            or (record.pixels.shape, record.pixels.dtype) != shape_and_dtype
        ):
            if pending_records:
                yield stack_records(pending_records)
            pending_records, shape_and_dtype = [], (record.pixels.shape, record.pixels.dtype)
            capacity = min(compute_batch_size(record.pixels.nbytes), _MAX_BATCH_SIZE)
        pending_records.append(record)
    if pending_records:
        yield stack_records(pending_records)
