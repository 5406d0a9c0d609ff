"""Private and undocumented parts of JAX."""

import os
from typing import Any
from unittest.mock import patch

import jax
from jax._src import xla_bridge


def are_backends_initialized() -> bool:
    """Whether JAX has created its devices, after which their settings are fixed."""
    return bool(xla_bridge.backends_are_initialized())


def initialize_devices(thread_count: int) -> list[Any]:
    """Create JAX's devices, with `thread_count` threads on the CPU, and return them."""
    with patch.dict(os.environ, PJRT_NPROC=str(thread_count)):
        return list(jax.devices())


def is_out_of_memory_error(error: Exception) -> bool:
    """Whether `error` reports a failed allocation. JAX has no exception class for that."""
    return isinstance(error, jax.errors.JaxRuntimeError | ValueError) and (
        "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)
    )
