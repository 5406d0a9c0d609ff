"""Locates the directory where an engine keeps compiled programs from one run to the next."""

import hashlib
import os
from importlib.metadata import version
from pathlib import Path

from trainer.engines.runtime import Runtime
from trainer.utils import hardware
from trainer.utils.cache_directories import create_cache_subdirectory

MAX_CACHE_BYTES = 2 << 30


def create_cache_directory(library: str, runtime: Runtime) -> Path | None:
    """Create the cache for one version of a compiler, on this hardware and with these settings.

    Args:
        library: The distribution that compiles, `tensorflow` or `jaxlib`.
        runtime: The started runtime.

    Returns:
        The directory, or None if `DEMITASSE_CACHE` is empty or the directory is not writable.
    """
    # The libraries' own keys omit some of the settings that change a program's rounding.
    flags = [os.environ.get(name) for name in ("XLA_FLAGS", "TF_XLA_FLAGS")]
    settings = (
        hardware.describe_hardware(),
        hardware.count_physical_cores(),
        runtime.threads,
        runtime.gpu,
        flags,
    )
    digest = hashlib.sha256(repr(settings).encode()).hexdigest()[:12]
    return create_cache_subdirectory(f"{library}-{version(library)}-{digest}")
