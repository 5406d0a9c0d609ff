"""Caches converted backbones on disk, so that later runs do not import KerasHub."""

import hashlib
import json
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np

from datatools.utils import filesystem
from trainer.errors import RecipeError
from trainer.models.backbones import conversion, files
from trainer.models.backbones.info import BackboneInfo
from trainer.models.backbones.specs import LayerSpec
from trainer.utils.cache_directories import create_cache_subdirectory

MAX_CACHE_BYTES = 2 << 30
"""The least recently used entries are removed beyond this size."""


def load_layer_specs(info: BackboneInfo) -> list[LayerSpec]:
    """Return a backbone's layers from the cache, or convert and store them.

    Raises:
        RecipeError: The conversion failed.
    """
    key = _compute_cache_key(info)
    if not (directory := create_cache_subdirectory("backbones")):
        return _convert_once(info, key)
    path = directory / f"{key}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
        specs = _read_specs(path)
        path.touch()
        return specs
    specs = conversion.convert_backbone(info)
    with suppress(OSError), filesystem.lock_directory(directory):
        filesystem.remove_temporary_files(directory)
        _write_specs(path, specs)
        _evict_entries(directory)
    return specs


@lru_cache(maxsize=1)  # A run may build its model more than once.
def _convert_once(info: BackboneInfo, key: str) -> list[LayerSpec]:
    return conversion.convert_backbone(info)


def _compute_cache_key(info: BackboneInfo) -> str:
    try:
        versions = [version("keras"), version("keras-hub")]
    except PackageNotFoundError as error:
        raise RecipeError(files.MISSING_EXTRA_MESSAGE.format(package=error.name)) from None
    digest = hashlib.sha256(repr((info.sha256, versions)).encode())
    for path in (info.directory / files.CONFIG_FILENAME, conversion.__file__, __file__):
        digest.update(Path(path).read_bytes())
    return digest.hexdigest()[:32]


def _write_specs(path: Path, specs: list[LayerSpec]) -> None:
    """Store all weights as one array, which is read faster than hundreds of archive members."""
    entries = [vars(spec) | {"weights": [array.shape for array in spec.weights]} for spec in specs]
    values = np.concatenate([array.ravel() for spec in specs for array in spec.weights])
    with filesystem.write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, layers=np.bytes_(json.dumps(entries)), values=values)


def _read_specs(path: Path) -> list[LayerSpec]:
    """Reading verifies the archive's CRCs."""
    with path.open("rb") as file, np.load(file) as archive:
        entries, values = json.loads(archive["layers"].item()), archive["values"]
    shapes = [shape for entry in entries for shape in entry["weights"]]
    arrays = iter(np.split(values, np.cumsum([np.prod(shape) for shape in shapes])))
    return [
        replace(LayerSpec(**entry), weights=[next(arrays).reshape(x) for x in entry["weights"]])
        for entry in entries
    ]


def _evict_entries(directory: Path) -> None:
    total_bytes = 0
    for path in sorted(directory.glob("*.npz"), key=lambda x: x.stat().st_mtime, reverse=True):
        total_bytes += path.stat().st_size
        if total_bytes > MAX_CACHE_BYTES:
            path.unlink()
