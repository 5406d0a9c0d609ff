"""Parses CIFAR's binary and pickled batch files."""

import codecs
import io
import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.errors import DataError
from datatools.sources.catalog.archives import SourceFile

_IMAGE_SHAPE = (3, 32, 32)
_IMAGE_BYTES = 3 * 32 * 32


def read_binary_batch(
    file: SourceFile, *, label_bytes: int
) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """Parse a file of the binary edition.

    Args:
        file: The batch file.
        label_bytes: The number of labels before each image. The last one is returned, which is
            the fine label in CIFAR-100.

    Returns:
        RGB pixels of shape (N, 3, 32, 32), and labels of shape (N,).

    Raises:
        DataError: The file is empty or ends inside a record.
    """
    content = file.read_content()
    record_bytes = label_bytes + _IMAGE_BYTES
    if not content or len(content) % record_bytes:
        raise DataError(
            f"{file.location} is truncated or damaged: {len(content):,} bytes is not a positive "
            f"multiple of the record size, {record_bytes:,} bytes"
        )
    rows = np.frombuffer(content, np.uint8).reshape(-1, record_bytes)
    return rows[:, label_bytes:].reshape(-1, *_IMAGE_SHAPE), rows[:, label_bytes - 1]


def read_pickled_batch(
    file: SourceFile, *, labels_key: str
) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """Parse a file of the Python edition, without executing any code that it refers to.

    Args:
        file: The batch file.
        labels_key: The key of the labels in the pickled dictionary.

    Returns:
        RGB pixels of shape (N, 3, 32, 32), and labels of shape (N,).

    Raises:
        DataError: The file is corrupt, or holds anything but arrays and built-in values.
    """
    content = file.read_content()
    try:
        batch = _RestrictedUnpickler(io.BytesIO(content), encoding="latin1").load()
        fields = {k.decode() if isinstance(k, bytes) else k: v for k, v in batch.items()}
        labels = np.array(fields[labels_key]).astype(np.int64, casting="safe")
        pixels = np.frombuffer(fields["data"].to_bytes(), np.uint8).reshape(-1, *_IMAGE_SHAPE)
        if labels.shape != pixels.shape[:1]:
            raise ValueError(f"it has {len(pixels)} images with {labels.size} labels")
    except Exception as error:  # a corrupt pickle can raise almost any exception
        raise DataError(f"{file.location} is damaged, or is not a CIFAR batch: {error}") from None
    return pixels, labels


class _NumpyStub:
    """Replaces NumPy's constructors during unpickling, and only stores their arguments."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def to_bytes(self) -> bytes:
        """Return the pickled array in C order. It must be uint8, with one image in each row."""
        if self.state is None:  # protocol 5
            data, dtype, shape, order = self.arguments
            is_fortran_order = order == "F"
        else:
            _, shape, dtype, is_fortran_order, data = self.state
        if dtype.arguments[0] != "u1" or tuple(shape[1:]) != (_IMAGE_BYTES,):
            raise ValueError(f"its data is not uint8 in rows of {_IMAGE_BYTES}")
        values = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, np.uint8)
        return values.reshape(shape, order="F" if is_fortran_order else "C").tobytes()


_ALLOWED_GLOBALS: dict[tuple[str, str], Any] = {
    ("numpy.core.multiarray", "_reconstruct"): _NumpyStub,
    ("numpy.core.numeric", "_frombuffer"): _NumpyStub,
    ("numpy", "ndarray"): _NumpyStub,
    ("numpy", "dtype"): _NumpyStub,
    ("_codecs", "encode"): lambda text, _: codecs.encode(text, "latin1"),
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if replacement := _ALLOWED_GLOBALS.get((module.replace("._core", ".core"), name)):
            return replacement
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not allowed")
