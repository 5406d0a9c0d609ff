"""Writes a new LMDB in the format that Caffe reads."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import lmdb

from datatools.core.records import Batch
from datatools.errors import DataError
from datatools.formats.lmdb_reader import DATA_FILE
from datatools.utils import filesystem

_FSYNC_INTERVAL_BYTES = 1 << 24


class LmdbWriter:
    """Appends records in key order. The caller must fsync the files after `close`."""

    def __init__(self, path: Path, map_size: int = 1 << 26) -> None:
        self._path = path
        try:
            # lib_version 0 is LMDB 0.9. Caffe cannot open the 1.0 format.
            self._env = lmdb.open(
                str(path), map_size, sync=False, lock=False, mode=0o777, lib_version=0
            )
        except lmdb.Error as error:
            raise DataError(f"cannot create {path.name}: {error}") from None
        # A used lock file holds process ids, so create an empty one. LMDB initialises it on open.
        (path / "lock.mdb").touch()
        self._fsync_executor, self._unsynced_bytes = ThreadPoolExecutor(1), 0
        self._pending_fsync: Future[None] = self._fsync_executor.submit(lambda: None)

    def write_batch(self, batch: Batch) -> None:
        self.write_records(batch.keys, batch.values)

    def write_records(self, keys: list[bytes], values: list[bytes]) -> None:
        """Append records with ascending keys, growing the map as needed.

        Raises:
            DataError: The write fails, as on a full disk.
        """
        try:
            while not self._try_append_records(keys, values):
                self._env.set_mapsize(2 * self._env.info()["map_size"])
        except lmdb.Error as error:
            raise DataError(f"cannot write {self._path.name}; is the disk full? {error}") from None
        # A background fsync overlaps with encoding, and shortens the caller's final fsync.
        self._unsynced_bytes += sum(map(len, values))
        if self._unsynced_bytes > _FSYNC_INTERVAL_BYTES and self._pending_fsync.done():
            self._pending_fsync.result()
            self._unsynced_bytes = 0
            self._pending_fsync = self._fsync_executor.submit(
                filesystem.fsync_path, self._path / DATA_FILE
            )

    def _try_append_records(self, keys: list[bytes], values: list[bytes]) -> bool:
        """Write one transaction. Return False, with nothing written, if the map is full."""
        try:
            with self._env.begin(write=True) as transaction:
                records = zip(keys, values, strict=True)
                _, added_count = transaction.cursor().putmulti(records, append=True)
                if added_count != len(keys):
                    raise ValueError("keys must be unique and in ascending order")
        except lmdb.MapFullError:
            return False
        return True

    def close(self) -> None:
        self._env.close()
        self._fsync_executor.shutdown()
        self._pending_fsync.result()
