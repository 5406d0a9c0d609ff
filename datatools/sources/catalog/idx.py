"""Parses IDX, the file format of MNIST."""

import math
import struct

import numpy as np
from numpy.typing import NDArray

from datatools.errors import DataError
from datatools.sources.catalog.archives import SourceFile

_UINT8_MAGIC = 0x800


def read_images_and_labels(
    image_file: SourceFile, label_file: SourceFile
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Parse a pair of IDX files.

    Args:
        image_file: A uint8 array of rank 3.
        label_file: A uint8 array of rank 1.

    Returns:
        Pixels of shape (N, 1, H, W), and labels of shape (N,).

    Raises:
        DataError: A file is corrupt, or the record counts differ.
    """
    pixels = _read_idx_array(image_file, rank=3, expected_content="images")
    labels = _read_idx_array(label_file, rank=1, expected_content="labels")
    if len(pixels) != len(labels):
        raise DataError(
            f"{image_file.location} has {len(pixels):,} images but {label_file.location} has "
            f"{len(labels):,} labels"
        )
    return pixels[:, None], labels


def _read_idx_array(file: SourceFile, *, rank: int, expected_content: str) -> NDArray[np.uint8]:
    content = file.read_content()
    header = struct.Struct(f">{1 + rank}I")
    if len(content) < header.size or header.unpack_from(content)[0] != _UINT8_MAGIC + rank:
        raise DataError(f"{file.location} is not an IDX file of {expected_content}")
    shape = header.unpack_from(content)[1:]
    expected_bytes = header.size + math.prod(shape)
    if len(content) != expected_bytes:
        raise DataError(
            f"{file.location} is truncated or damaged: its header describes {expected_bytes:,} "
            f"bytes and it has {len(content):,}"
        )
    return np.frombuffer(content, np.uint8, offset=header.size).reshape(shape)
