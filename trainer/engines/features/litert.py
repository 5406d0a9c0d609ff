"""Converts a frozen model to LiteRT, verifies it against Keras, and caches the result."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import keras
import numpy as np

from datatools.utils import filesystem
from datatools.utils.log import get_logger
from trainer.engines.features.cache import FeatureCache
from trainer.engines.litert import LiteRtRunner

logger = get_logger(__name__)

_MAX_RELATIVE_ERROR = 1e-3
_DIGEST_SIZE = hashlib.sha256().digest_size


def load_litert_runner(model: keras.Model, cache: FeatureCache) -> LiteRtRunner | None:
    """Convert `model`, or read its conversion from `cache`.

    Returns:
        None if LiteRT lacks one of its operations, or computes other outputs than Keras.
    """
    path, content = cache.get_path(".tflite"), None
    with suppress(OSError):
        content = _read_checked_file(path) if path else None
    if content is None:
        logger.info("converting the frozen layers to LiteRT")
        content = _convert_and_verify(model)
        if path and cache.reserve_space(len(content)):
            with suppress(OSError):
                filesystem.write_bytes_atomically(path, hashlib.sha256(content).digest() + content)
    return LiteRtRunner(content) if content else None


def _read_checked_file(path: Path) -> bytes | None:
    with path.open("rb") as stream:
        digest, content = stream.read(_DIGEST_SIZE), stream.read()
    os.utime(path)
    return content if hashlib.sha256(content).digest() == digest else None


def _convert_and_verify(model: keras.Model) -> bytes:
    """Return the converted model, or no bytes if LiteRT cannot replace Keras for it."""
    from trainer.engines.tensorflow.litert_conversion import convert_for_single_samples

    if (content := convert_for_single_samples(model)) is None:
        return b""
    sample = np.random.default_rng(0).uniform(0, 255, model.inputs[0].shape[1:]).astype(np.float32)
    batch = np.stack([sample, sample])  # oneDNN is many times slower on a single image.
    expected = keras.ops.convert_to_numpy(model(batch, training=False))[0]
    [actual] = LiteRtRunner(content)([sample])
    error = np.abs(actual - expected).max()
    return content if error <= _MAX_RELATIVE_ERROR * np.abs(expected).max() else b""
