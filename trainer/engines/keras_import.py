"""Imports Keras on a given backend, without log noise or unused optional packages."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from trainer.utils.imports import block_imports

# If these are installed, Keras and TensorFlow spend seconds importing them for features that no
# recipe uses: scikit-learn wrappers, audio files, and LiteRT's converter for JAX.
_UNUSED_PACKAGES = {"tensorflow": ("sklearn", "scipy", "jax"), "jax": ("sklearn", "scipy.signal")}

is_cli_process = False
"""Whether the `trainer` command started this process. A user's program gets all of Keras."""


@contextmanager
def import_keras_with_environment(backend: str, **environment: str) -> Iterator[None]:
    """Import Keras and then run the block, with `environment` set and stderr suppressed in both."""
    environment = {"KERAS_BACKEND": backend, **environment}
    previous_values = {name: os.environ[name] for name in environment if name in os.environ}
    blocked_packages = _UNUSED_PACKAGES[backend] if is_cli_process else ()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.update(environment)
    try:
        with suppress_native_stderr():
            with block_imports(*blocked_packages), _pause_garbage_collection():
                import keras  # noqa: F401
            yield
    finally:
        for name in environment:
            del os.environ[name]
        os.environ.update(previous_values)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Each collection, and the exit, would traverse the import's 500,000 permanent objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if is_cli_process:
            gc.freeze()
            gc.set_threshold(50_000)  # building a model allocates many objects, and few cycles
        if was_enabled:
            gc.enable()


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Discard writes to file descriptor 2. TensorFlow's first messages ignore its log level."""
    sys.stderr.flush()
    stderr_descriptor, null_descriptor = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_descriptor, 2)
    try:
        yield
    finally:
        os.dup2(stderr_descriptor, 2)
        os.close(stderr_descriptor)
        os.close(null_descriptor)
