"""The feature cache: for each frozen model, a SQLite file from input digests to outputs."""

import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from trainer.errors import RunError
from trainer.utils.cache_directories import create_cache_subdirectory

DEFAULT_LIMIT_GB = 20
_LIMIT_VARIABLE = "DEMITASSE_FEATURE_CACHE_GB"
_LOCK_TIMEOUT_SECONDS = 10
_SCHEMA = "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, crc INTEGER, value BLOB)"


class FeatureCache:
    """One frozen model's files in the cache. Processes may share them.

    An entry that is damaged or cannot be read is a miss, and one that cannot be written is dropped.

    Args:
        model_key: The digest of everything except the input that determines an output's bits.
    """

    def __init__(self, model_key: str) -> None:
        self._directory, self._model_key = create_cache_subdirectory("features"), model_key
        self._byte_limit = _read_byte_limit()
        self._is_in_use = False

    def get_path(self, suffix: str) -> Path | None:
        """Return the path of this model's file with `suffix`, or None if there is no cache."""
        return self._directory and self._directory / (self._model_key + suffix)

    def read_values(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return the intact values of those `keys` that are present."""
        values = {}
        with self._connect() as connection:
            if connection is None:
                return {}
            for key in keys:
                query = "SELECT crc, value FROM features WHERE key = ?"
                crc, value = connection.execute(query, (key,)).fetchone() or (None, None)
                if isinstance(value, bytes) and crc == _compute_crc(key, value):
                    values[key], self._is_in_use = value, True
        return values

    def write_values(self, values: Mapping[bytes, bytes]) -> bool:
        """Store `values` in one transaction, and return whether that succeeded."""
        if self.reserve_space(sum(map(len, values.values()))):
            rows = [(key, _compute_crc(key, value), value) for key, value in values.items()]
            with self._connect() as connection:
                if connection:
                    with connection:
                        connection.executemany("REPLACE INTO features VALUES (?, ?, ?)", rows)
                    self._is_in_use = True
                    return True
        return False

    def reserve_space(self, byte_count: int) -> bool:
        """Delete the least recently used files until `byte_count` more bytes fit, if possible.

        The cache takes at most its limit, and at most half of the space that is available to it.
        """
        if self._directory is None:
            return False
        with suppress(OSError):
            entries = [(path, path.stat()) for path in self._directory.iterdir()]
            used_bytes = sum(status.st_size for _, status in entries)
            available_bytes = used_bytes + shutil.disk_usage(self._directory).free
            limit = min(self._byte_limit, available_bytes // 2)
            for path, status in sorted(entries, key=lambda entry: entry[1].st_mtime_ns):
                if used_bytes + byte_count <= limit or byte_count > limit:
                    break
                # A run that outgrows the cache keeps what it has stored, and computes the rest.
                if not (self._is_in_use and path.name.startswith(self._model_key)):
                    path.unlink(missing_ok=True)
                    used_bytes -= status.st_size
            return used_bytes + byte_count <= limit
        return False

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection | None]:
        """Yield None if there is no usable database. A database error ends the block silently."""
        connection, path = None, self.get_path(".sqlite")
        if path:
            with _suppress_database_errors(path):
                connection = _open_database(path)
        if not (path and connection):
            yield None
            return
        with _suppress_database_errors(path), closing(connection):
            yield connection


def _open_database(path: Path) -> sqlite3.Connection:
    path.touch()  # The modification time orders the eviction.
    connection = sqlite3.connect(path, _LOCK_TIMEOUT_SECONDS)
    try:
        # The journal survives a kill. After a power failure, the CRCs detect any damage.
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute(_SCHEMA)
    except sqlite3.Error:
        connection.close()
        raise
    return connection


@contextmanager
def _suppress_database_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError, OSError:  # locked, full or read-only
        pass
    except sqlite3.DatabaseError:  # damaged
        with suppress(OSError):
            path.unlink()


def _compute_crc(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


def _read_byte_limit() -> int:
    text = os.environ.get(_LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    if not text.replace(".", "", 1).isdecimal():
        raise RunError(f'{_LIMIT_VARIABLE} must be a non-negative number, not "{text}"')
    return int(float(text) * 1e9)
