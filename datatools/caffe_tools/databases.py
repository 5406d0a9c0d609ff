"""Writes LMDBs with no manifest. They are renamed to their paths once all are complete."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from datatools.errors import DataError
from datatools.formats.lmdb_writer import LmdbWriter
from datatools.utils import filesystem

RecordChunk = tuple[list[bytes], list[bytes]]  # keys, and their values


def require_lmdb_backend(backend: str) -> None:
    if backend != "lmdb":
        raise DataError(f'the backend "{backend}" is not supported; use lmdb')


def write_databases(databases: Mapping[Path, Iterable[RecordChunk]], backend: str) -> int:
    """Write each database's records.

    Args:
        databases: The records in key order, by output path.
        backend: Caffe's `--backend`.

    Returns:
        The total number of records.

    Raises:
        DataError: `backend` is not "lmdb", or an output path exists.
    """
    require_lmdb_backend(backend)
    for path in databases:
        if os.path.lexists(path):
            raise DataError(f"{path} exists; as with Caffe, remove it first or choose another path")
    record_count = 0
    with ExitStack() as stack:
        for path, chunks in databases.items():
            temporary_path = stack.enter_context(filesystem.write_atomically(path))
            filesystem.remove_path(temporary_path)
            with closing(LmdbWriter(temporary_path)) as writer:
                for keys, values in chunks:
                    writer.write_records(keys, values)
                    record_count += len(keys)
            for file in temporary_path.iterdir():
                filesystem.fsync_path(file)
    return record_count
