"""Saves models, and loads `.keras` files without executing the code that they refer to."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import keras

import trainer.caffe_layers  # noqa: F401  # Registers the layers of a solver's model.
from datatools.utils import filesystem
from trainer.compat import keras as keras_compat
from trainer.errors import RunError
from trainer.models import graph
from trainer.models.digests import hash_architecture
from trainer.runs.directory import KERAS_SUFFIX, WEIGHTS_SUFFIX

CONFIG_FILENAME = "config.json"
"""The member of a `.keras` archive that holds the model's configuration."""

_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, OSError)


@dataclass(frozen=True)
class CustomObject:
    """A layer or function in a saved model that is defined by the user's code."""

    class_name: str
    name: str | None

    def __str__(self) -> str:
        return f'"{self.name}" ({self.class_name})' if self.name else self.class_name


def save_model(model: keras.Model, directory: Path, stem: str) -> None:
    """Write `<stem>.keras` atomically, or `<stem>.weights.h5` if the model has no configuration."""
    with keras_compat.cache_skipped_attributes():
        try:
            with filesystem.write_atomically(directory / (stem + KERAS_SUFFIX)) as temporary_path:
                model.save(temporary_path)
        except NotImplementedError, TypeError:
            if hash_architecture(model):
                raise
            with filesystem.write_atomically(directory / (stem + WEIGHTS_SUFFIX)) as temporary_path:
                model.save_weights(temporary_path)


def load_model(path: Path, custom_classes: dict[str, type] | None = None) -> keras.Model:
    """Load a `.keras` file, without its optimizer.

    Args:
        path: The file.
        custom_classes: The classes of the user's layers, by name.

    Raises:
        RunError: The file is missing or damaged.
    """
    graph.raise_recursion_limit()
    with translate_read_errors(path):
        return keras.saving.load_model(path, custom_classes, compile=False)


def find_custom_objects(path: Path) -> list[CustomObject]:
    """List the Lambda layers and the user-defined objects in a `.keras` file's configuration.

    Raises:
        RunError: The file is missing or damaged.
    """
    custom_objects = []

    def collect_custom_object(entry: dict[str, Any]) -> dict[str, Any]:
        class_name, module = entry.get("class_name"), entry.get("module")
        if class_name == "Lambda" or (module is not None and not graph.is_builtin_module(module)):
            config = entry.get("config")
            name = config.get("name") if isinstance(config, dict) else config
            custom_objects.append(CustomObject(str(class_name), name))
        return entry

    with translate_read_errors(path), zipfile.ZipFile(path) as archive:
        json.loads(archive.read(CONFIG_FILENAME), object_hook=collect_custom_object)
    return custom_objects


def get_layer_classes(model: keras.Model) -> dict[str, type]:
    """Return the classes of a model and of its layers at any depth, by class name."""
    return {type(layer).__name__: type(layer) for layer in graph.list_all_layers(model)}


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Verify a model file's checksums, if it has any, and convert the block's read errors.

    Raises:
        RunError: `path` is missing or damaged.
    """
    if not filesystem.is_file(path):
        raise RunError(f"there is no file {path}")
    try:
        if path.suffix == KERAS_SUFFIX and not h5py.is_hdf5(path):
            # Keras reads the weights without verifying the archive's CRCs.
            with zipfile.ZipFile(path) as archive:
                if damaged_member := archive.testzip():
                    raise ValueError(f"{damaged_member} does not match its checksum")
        yield
    except _READ_ERRORS as error:
        reason = keras_compat.get_load_error_reason(error)
        raise RunError(
            f"{path} is damaged, or is not a model that can be loaded: {reason}"
        ) from None
