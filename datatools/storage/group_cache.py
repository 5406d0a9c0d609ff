"""Stores the duplicate groups of a data set, so that the matcher runs once for it.

A cache file is a checksum and the compressed group id of each record. The checksum also covers the
splits' fingerprints, so a stale file and a damaged one are both ignored.
"""

import hashlib
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datatools.core.manifest import Manifest
from datatools.storage import transaction
from datatools.utils import filesystem
from datatools.utils.environment import get_data_root

FILE_NAME = ".duplicate-groups.demitasse"
_MATCHER_VERSION = 1  # increment it with any change that gives other groups
_CHECKSUM_BYTES = 32
_DTYPE = "<i4"


def list_cache_paths(manifest: Manifest, directory: Path | None) -> list[Path]:
    """List a cache's candidate paths, best first. `directory` is None for LMDBs read in place."""
    shared_path = get_data_root() / ".duplicate-groups" / _compute_cache_key(manifest).hex()
    return [directory / FILE_NAME, shared_path] if directory else [shared_path]


def load_group_ids(paths: Iterable[Path], manifest: Manifest) -> NDArray[np.intp] | None:
    """Return the group ids in the first of `paths` that is valid for `manifest`, or None."""
    for path in paths:
        with suppress(OSError):
            content = path.read_bytes()
            payload = content[_CHECKSUM_BYTES:]
            if content == _prepend_checksum(payload, manifest):
                return np.frombuffer(zlib.decompress(payload), _DTYPE).astype(np.intp)
    return None


def save_group_ids(paths: Iterable[Path], manifest: Manifest, group_ids: NDArray[np.intp]) -> None:
    """Write the group ids atomically to the first of `paths` that is writable, if any is."""
    content = _prepend_checksum(_compress_group_ids(group_ids), manifest)
    for path in paths:
        with suppress(OSError):
            filesystem.write_bytes_atomically(path, content)
            return


def save_pending_group_ids(scratch_directory: Path, group_ids: NDArray[np.intp]) -> None:
    """Keep the group ids of a conversion until its fingerprints are known."""
    (scratch_directory / FILE_NAME).write_bytes(_compress_group_ids(group_ids))


def discard_pending_group_ids(scratch_directory: Path) -> None:
    """Forget the pending group ids, because the records have changed since they were computed."""
    (scratch_directory / FILE_NAME).unlink(missing_ok=True)


def stage_group_cache(staging_directory: Path, manifest: Manifest) -> Path | None:
    """Write the pending group ids as a staged cache file, and return its path or None."""
    pending_path = transaction.get_scratch_path(staging_directory) / FILE_NAME
    if not pending_path.exists():
        return None
    (staging_directory / FILE_NAME).write_bytes(
        _prepend_checksum(pending_path.read_bytes(), manifest)
    )
    return staging_directory / FILE_NAME


def _compress_group_ids(group_ids: NDArray[np.intp]) -> bytes:
    return zlib.compress(group_ids.astype(_DTYPE).tobytes(), 1)


def _compute_cache_key(manifest: Manifest) -> bytes:
    fingerprints = [summary.fingerprint for summary in manifest.splits.values()]
    return hashlib.sha256(repr((_MATCHER_VERSION, fingerprints)).encode()).digest()


def _prepend_checksum(payload: bytes, manifest: Manifest) -> bytes:
    return hashlib.sha256(_compute_cache_key(manifest) + payload).digest() + payload
