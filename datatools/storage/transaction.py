"""Replaces several entries of a directory atomically, even if the process is killed.

New entries are built in `.staging`. Renaming that directory to `.staged` is the commit: from then
on, the next process to open the directory finishes moving the entries, the manifest last.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from datatools.core.manifest import MANIFEST_FILENAME, is_safe_name
from datatools.utils import filesystem

_STAGING_NAME = ".staging.demitasse"
_COMMITTED_NAME = ".staged.demitasse"
_SCRATCH_NAME = ".scratch"
_OBSOLETE_FILENAME = ".obsolete.json"
_MAX_FSYNC_COUNT = 100


@contextmanager
def begin_transaction(directory: Path) -> Iterator[Path]:
    """Lock `directory`, and yield an empty staging directory for `commit_transaction`."""
    with filesystem.lock_directory(directory):
        _apply_committed_entries(directory)
        staging_directory = directory / _STAGING_NAME
        filesystem.remove_path(staging_directory)
        staging_directory.mkdir()
        try:
            yield staging_directory
        finally:
            filesystem.remove_path(staging_directory)


def get_scratch_path(staging_directory: Path) -> Path:
    """Return a path for temporary data, which is deleted and never committed."""
    return staging_directory / _SCRATCH_NAME


def commit_transaction(staging_directory: Path, obsolete_names: Iterable[str]) -> None:
    """Install the staged entries, which include a manifest, and delete `obsolete_names`."""
    filesystem.remove_path(get_scratch_path(staging_directory))
    (staging_directory / _OBSOLETE_FILENAME).write_text(json.dumps(sorted(obsolete_names)))
    _fsync_tree(staging_directory)
    staging_directory.rename(staging_directory.with_name(_COMMITTED_NAME))
    filesystem.fsync_path(staging_directory.parent)
    _apply_committed_entries(staging_directory.parent)


def recover_transaction(directory: Path) -> None:
    """Complete a transaction that was committed and then interrupted, if there is one."""
    if (directory / _COMMITTED_NAME).exists():
        with filesystem.lock_directory(directory):
            _apply_committed_entries(directory)


def _apply_committed_entries(directory: Path) -> None:
    committed_directory = directory / _COMMITTED_NAME
    if (committed_directory / MANIFEST_FILENAME).exists():
        (directory / MANIFEST_FILENAME).unlink(missing_ok=True)
        for name in filter(
            is_safe_name, json.loads((committed_directory / _OBSOLETE_FILENAME).read_text())
        ):
            filesystem.remove_path(directory / name)
        for path in sorted(
            committed_directory.iterdir(), key=lambda path: path.name == MANIFEST_FILENAME
        ):
            if path.name != _OBSOLETE_FILENAME:
                filesystem.remove_path(directory / path.name)
                path.rename(directory / path.name)
        filesystem.fsync_path(directory)
    filesystem.remove_path(committed_directory)


def _fsync_tree(staging_directory: Path) -> None:
    paths = [staging_directory]
    for path in staging_directory.rglob("*"):
        paths.append(path)
        if len(paths) > _MAX_FSYNC_COUNT and hasattr(os, "sync"):
            return os.sync()  # a flush for each of 70,000 small images would take minutes
    for path in paths:
        filesystem.fsync_path(path)
