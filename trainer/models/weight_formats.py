"""Identifies the format of a weights file, so that an error can name it."""

import re
import zipfile
from pathlib import Path

from datatools.utils.file_types import HEAD_SIZE, identify_file_type
from trainer.runs.directory import KERAS_SUFFIX

_ZIP_SIGNATURE = b"PK\x03\x04"
_KERAS_SIGNATURE = re.compile(_ZIP_SIGNATURE + rb".{26}metadata\.json.*keras_version", re.DOTALL)

# Formats with no magic bytes.
_FORMATS_BY_SUFFIX = {
    ".onnx": "an ONNX model",
    ".pb": "a TensorFlow graph",
    ".index": "a TensorFlow checkpoint",
    ".ckpt": "a TensorFlow checkpoint",
    ".msgpack": "a Flax checkpoint",
    ".prototxt": "a Caffe definition, with no weights",
    ".gguf": "a GGUF file",
    ".json": "a JSON file",
}


def is_keras_archive(path: Path) -> bool:
    """Whether a file is a `.keras` archive, possibly a damaged one, whatever its suffix."""
    head = _read_head(path)
    if _KERAS_SIGNATURE.match(head):
        return True
    if path.suffix != KERAS_SUFFIX or not head.startswith(_ZIP_SIGNATURE):
        return False
    try:  # The archive may have been repacked in another order.
        with zipfile.ZipFile(path) as archive:
            return "config.json" in archive.namelist()
    except zipfile.BadZipFile:
        return True


def identify_foreign_format(path: Path) -> str | None:
    """Return a file's format as a noun phrase, or None if it may be a binary caffemodel."""
    if is_keras_archive(path):
        return "a Keras model"
    return identify_file_type(_read_head(path)) or _FORMATS_BY_SUFFIX.get(path.suffix)


def _read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_SIZE)
