"""Prevents a library from importing optional packages, to shorten its start-up."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def block_imports(*package_names: str) -> Iterator[None]:
    """Within the block, importing these packages raises `ImportError` unless they are loaded."""
    blocked_names = [name for name in package_names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(blocked_names))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in blocked_names:
            del sys.modules[name]
