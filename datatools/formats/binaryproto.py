"""Caffe's mean file: one BlobProto that holds a C, H, W image."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import BytesValue
from numpy.typing import NDArray

from datatools.errors import DataError
from datatools.formats.caffe_pb2 import BlobProto

_MAX_PROTOBUF_BYTES = 2**31
_DATA_TAG = bytes([BlobProto.DATA_FIELD_NUMBER << 3 | 2])  # wire type 2: length-delimited


def blob_to_array(blob: BlobProto) -> NDArray[np.float32]:
    """Return a blob's values in its shape, or raise `DataError` if their number does not match."""
    if any(blob.HasField(name) for name in ("num", "channels", "height", "width")):
        shape = [blob.num, blob.channels, blob.height, blob.width]
    else:
        shape = list(blob.shape.dim)
    values = np.array(blob.double_data or blob.data, np.float32)
    if min(shape, default=1) < 0 or values.size != math.prod(shape):
        raise DataError(f"a blob holds {values.size} values for the shape {shape}")
    return values.reshape(shape)


def fill_blob(blob: BlobProto, array: NDArray[Any]) -> None:
    """Give an empty blob the shape and values of an array."""
    blob.shape.SetInParent()
    blob.shape.dim.extend(array.shape)
    # Packed floats have the wire format of a bytes field, which avoids a Python loop.
    field = BytesValue(value=array.astype("<f4", copy=False).tobytes()).SerializeToString()
    blob.MergeFromString(_DATA_TAG + field[1:])


def encode_mean(mean: NDArray[np.float32]) -> bytes:
    """Serialise a C, H, W mean image as `compute_image_mean` does."""
    channels, height, width = mean.shape
    blob = BlobProto(num=1, channels=channels, height=height, width=width)
    fill_blob(blob, mean)
    blob.ClearField("shape")
    return blob.SerializeToString()


def read_mean(path: Path) -> NDArray[np.float32]:
    """Read a mean file as C, H, W.

    Raises:
        DataError: The file is not a BlobProto that holds one image.
    """
    message = f"{path} is damaged, or is not a Caffe mean file"
    if path.stat().st_size >= _MAX_PROTOBUF_BYTES:
        raise DataError(message)
    try:
        values = blob_to_array(BlobProto.FromString(path.read_bytes()))
    except DecodeError:
        raise DataError(message) from None
    except DataError as error:
        raise DataError(f"{message}: {error}") from None
    shape = (1, 1, 1, *values.shape)[-3:]
    if not values.size or values.size != math.prod(shape):
        raise DataError(f"{message}: its shape is {values.shape}")
    return values.reshape(shape)
