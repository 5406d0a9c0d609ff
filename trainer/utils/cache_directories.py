"""Locates the caches that persist from one run to the next."""

import os
from pathlib import Path


def create_cache_subdirectory(name: str, root: str | Path | None = None) -> Path | None:
    """Create the directory `name` under `root`, `DEMITASSE_CACHE` or the user's cache directory.

    Returns:
        The directory, or None if `DEMITASSE_CACHE` is empty or the directory is not writable.
    """
    default_root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "demitasse")
    if not (root := root or os.environ.get("DEMITASSE_CACHE", default_root)):
        return None
    try:
        directory = Path(root).expanduser().absolute() / name
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError, RuntimeError:  # RuntimeError means that there is no home directory
        return None
    return directory if os.access(directory, os.W_OK) else None
