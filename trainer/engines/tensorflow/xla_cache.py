"""Keeps TensorFlow's XLA programs from one process to the next.

TensorFlow fails on a truncated entry, and needs its cache directory before the GPU is known. So it
gets a private directory with links to the shared entries, and what it adds is copied at exit.
"""

import atexit
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from datatools.utils import filesystem
from trainer.engines.compilation_cache import MAX_CACHE_BYTES, create_cache_directory
from trainer.engines.runtime import Runtime

_MAX_ENTRY_COUNT = 256  # each start links them all


@cache
def _get_private_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="demitasse-xla-")


def get_xla_flags() -> str:
    """Return the value of `TF_XLA_FLAGS` that enables the cache. The user's flags come last."""
    flag = f'--tf_xla_persistent_cache_directory="{_get_private_directory().name}"'
    return f"{flag} {os.environ.get('TF_XLA_FLAGS', '')}"


@cache
def attach_shared_cache(runtime: Runtime) -> None:
    """Link into the private directory the entries that earlier processes compiled for `runtime`."""
    if (shared_directory := create_cache_directory("tensorflow", runtime)) is None:
        return
    private_directory = Path(_get_private_directory().name)
    for entry in shared_directory.glob("[0-9]*.pb"):
        size, _, name = entry.name.partition("-")
        with suppress(OSError):
            if str(entry.stat().st_size) == size:
                (private_directory / name).symlink_to(entry)
    atexit.register(_publish_entries, private_directory, shared_directory)


def _publish_entries(private_directory: Path, shared_directory: Path) -> None:
    """Copy the new entries to the shared cache, and evict its oldest beyond the limits."""
    with suppress(OSError):  # a full disk, or another process that evicts too
        for entry in private_directory.glob("*.pb"):
            if not entry.is_symlink():
                content = entry.read_bytes()
                filesystem.write_bytes_atomically(
                    shared_directory / f"{len(content)}-{entry.name}", content
                )
        total_bytes = 0
        newest_first = sorted(shared_directory.iterdir(), key=os.path.getmtime, reverse=True)
        for index, entry in enumerate(newest_first):
            total_bytes += entry.stat().st_size
            if total_bytes > MAX_CACHE_BYTES or index >= _MAX_ENTRY_COUNT:
                entry.unlink()
