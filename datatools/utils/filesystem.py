"""Atomic, durable file writes, and directory locks."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from datatools.errors import DemitasseError
from datatools.utils.log import get_logger

logger = get_logger(__name__)

_LOCK_FILENAME = ".lock.demitasse"
_TEMPORARY_PREFIX = ".partial-"


def path_exists(path: Path) -> bool:
    """Like `Path.exists`, but raise `PermissionError` if `path` cannot be accessed."""
    try:
        path.stat()
    except PermissionError:
        raise
    except OSError, ValueError:
        return False
    return True


def is_file(path: Path) -> bool:
    """Like `Path.is_file`, but raise `PermissionError` if `path` cannot be accessed."""
    return path_exists(path) and path.is_file()


def fsync_path(path: Path) -> None:
    """Flush a file's content, or a directory's entries, to disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_path(path: Path) -> None:
    """Delete a file, a symbolic link or a directory tree, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path, which is flushed and renamed to `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f"{_TEMPORARY_PREFIX}{os.getpid()}-{target.name}")
    try:
        yield temporary_path
        fsync_path(temporary_path)
        temporary_path.replace(target)
        fsync_path(target.parent)
    finally:
        remove_path(temporary_path)


def write_bytes_atomically(target: Path, content: bytes) -> None:
    """Replace a file's content atomically."""
    with write_atomically(target) as temporary_path:
        temporary_path.write_bytes(content)


def is_temporary_file(path: Path) -> bool:
    """Whether `path` is a lock file or a temporary file of `write_atomically`."""
    return path.name == _LOCK_FILENAME or path.name.startswith(_TEMPORARY_PREFIX)


def remove_temporary_files(directory: Path) -> None:
    """Delete the temporary files of killed writers. The caller must hold the directory's lock."""
    for path in directory.glob(f"{_TEMPORARY_PREFIX}*"):
        remove_path(path)


@contextmanager
def lock_directory(directory: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold an exclusive lock on `directory`. If this creates it and it stays empty, remove it.

    Args:
        directory: The directory to lock. It is created with its parents if it is missing.
        wait: Whether to block while another process holds the lock.

    Raises:
        DemitasseError: Another process holds the lock, and `wait` is false.
    """
    from filelock import FileLock, Timeout  # imported late, since readers never lock

    created_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / _LOCK_FILENAME)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise DemitasseError(f"another process is writing {directory}") from None
        logger.info(f"waiting for another process that is writing {directory}")
        lock.acquire()
    try:
        yield
    finally:
        # Unlinking while we hold it is safe: filelock retries when it gets an unlinked file.
        with suppress(OSError):
            (directory / _LOCK_FILENAME).unlink()
            for path in created_directories:
                path.rmdir()
        lock.release()
