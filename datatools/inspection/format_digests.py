"""Digests the pixels and labels of a split, to check that its storage formats agree."""

import hashlib
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datatools.core.records import BATCH_BYTES
from datatools.errors import DataError
from datatools.utils.progress import Progress


class ContentDigest:
    """An incremental digest of (N, H, W, C) RGB pixels and their targets, in chunks of any size."""

    def __init__(self) -> None:
        self._pixel_hasher, self._label_hasher = hashlib.sha256(), hashlib.sha256()

    def update(self, pixels: bytes, labels: NDArray[Any] | list[float]) -> None:
        self._pixel_hasher.update(pixels)
        self._label_hasher.update(np.asarray(labels, np.float64).tobytes())

    def list_differences(self, other: ContentDigest) -> list[str]:
        """Return which of "images" and "labels" differ from `other`."""
        hashers = {
            "images": (self._pixel_hasher, other._pixel_hasher),
            "labels": (self._label_hasher, other._label_hasher),
        }
        return [
            part
            for part, (own_hasher, other_hasher) in hashers.items()
            if own_hasher.digest() != other_hasher.digest()
        ]


def _digest_npz(path: Path, split: str) -> ContentDigest:
    digest = ContentDigest()
    try:
        with zipfile.ZipFile(path) as archive:
            with archive.open(f"x_{split}.npy") as member:
                np.lib.format.read_magic(member)
                np.lib.format.read_array_header_1_0(member)
                while pixels := member.read(BATCH_BYTES):
                    digest.update(pixels, [])
            with archive.open(f"y_{split}.npy") as member:
                digest.update(b"", np.lib.format.read_array(member))
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise DataError(f"{path} is damaged: {error}") from None
    return digest


def _digest_image_directory(path: Path, split: str) -> ContentDigest:
    digest, list_path = ContentDigest(), path / f"{split}.txt"
    with list_path.open("rb") as lines, Progress(list_path.name, None, " files") as progress:
        for line_number, line in enumerate(lines, 1):
            try:
                name, _, values = line.decode().rpartition(".png ")
                targets = np.array(values.split(), np.float32)
                with Image.open(path / f"{name}.png") as image:
                    digest.update(image.tobytes(), targets)
            except (OSError, ValueError, OverflowError, Image.DecompressionBombError) as error:
                raise DataError(f"{list_path} line {line_number} cannot be read: {error}") from None
            progress.advance(1)
    return digest


FORMAT_DIGESTERS: dict[str, Callable[[Path, str], ContentDigest]] = {
    "npz": _digest_npz,
    "folders": _digest_image_directory,
}
