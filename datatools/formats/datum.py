"""Converts between arrays and Caffe's record message, the Datum.

A protobuf message is the concatenation of its fields. So a raw record is a prefix that depends on
its shape, then its pixels, then a suffix that depends on its label. Batches are encoded and decoded
that way, and protobuf handles each distinct prefix and suffix once.
"""

import math
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from datatools.errors import ContentError
from datatools.formats.caffe_pb2 import Datum
from datatools.utils.formatting import format_chw_as_hwc


def encode_batch(
    pixels: NDArray[Any], labels: NDArray[Any], *, from_files: bool = False
) -> list[bytes]:
    """Serialise images as Caffe's converters do.

    Args:
        pixels: N, C, H, W, as uint8 or float32.
        labels: N integers.
        from_files: Whether to write `encoded: false` explicitly, as `convert_imageset` does.
    """
    count, channels, height, width = pixels.shape
    label_values, encoded = labels.tolist(), False if from_files else None
    if pixels.dtype != np.uint8:
        build_datum = partial(Datum, channels=channels, height=height, width=width, encoded=encoded)
        return [
            build_datum(label=label, float_data=image.ravel().tolist()).SerializeToString()
            for image, label in zip(pixels, label_values, strict=True)
        ]
    prefix, image_bytes = _encode_prefix(channels, height, width), channels * height * width
    suffixes = {
        label: Datum(label=label, encoded=encoded).SerializeToString()
        for label in set(label_values)
    }
    rows = (
        np.ascontiguousarray(pixels)
        .reshape(count, image_bytes)
        .view(f"V{image_bytes}")
        .ravel()
        .tolist()
    )
    return [
        b"".join((prefix, row, suffixes[label]))
        for row, label in zip(rows, label_values, strict=True)
    ]


@lru_cache
def _encode_prefix(channels: int, height: int, width: int) -> bytes:
    zero_pixels = bytes(channels * height * width)
    record = Datum(channels=channels, height=height, width=width, data=zero_pixels)
    return record.SerializeToString().removesuffix(zero_pixels)


def encode_image(pixels: NDArray[np.uint8], label: int) -> bytes:
    """Serialise one image file's C, H, W pixels as `convert_imageset` does."""
    channels, height, width = pixels.shape
    data = np.ascontiguousarray(pixels).tobytes()
    return Datum(
        channels=channels, height=height, width=width, data=data, label=label, encoded=False
    ).SerializeToString()


def encode_files(files: Iterable[bytes], labels: NDArray[Any]) -> list[bytes]:
    """Serialise image files as `convert_imageset --encoded` does."""
    return [
        Datum(data=content, label=label, encoded=True).SerializeToString()
        for content, label in zip(files, labels.tolist(), strict=True)
    ]


def parse_datum(value: bytes) -> Datum:
    """Parse a record's value, or raise `ContentError` if it is not a Datum."""
    try:
        return Datum.FromString(value)
    except DecodeError:
        raise ContentError("the record", "is not a Caffe Datum") from None


def decode_datum(value: bytes) -> tuple[NDArray[Any], int]:
    """Decode a record's value.

    Returns:
        C, H, W pixels as uint8 or float32, and the label. An encoded image is decoded as in Caffe's
        data layer: BGR or gray, without its EXIF orientation.

    Raises:
        ContentError: The Datum or its image is invalid.
    """
    datum = parse_datum(value)
    if datum.encoded:
        from datatools.images import decoding

        image = decoding.decode_image(datum.data, apply_orientation=False, drop_alpha=True).pixels
        return image.transpose(2, 0, 1)[::-1], datum.label
    return read_raw_pixels(datum), datum.label


def decode_uniform_batch(values: list[bytes]) -> tuple[NDArray[np.uint8], NDArray[np.int32]] | None:
    """Decode raw uint8 records of one shape, several times faster than `decode_datum`.

    Returns:
        N, C, H, W pixels and N labels, or None if any record is different or invalid.
    """
    try:
        first = Datum.FromString(values[0])
        shape = first.channels, first.height, first.width
        if first.encoded or min(shape) < 1 or len(first.data) != math.prod(shape):
            return None
        prefix = np.frombuffer(_encode_prefix(*shape), np.uint8)
        pixels_end = len(prefix) + math.prod(shape)
        if min(map(len, values)) < pixels_end:
            return None
        rows = np.array(values, f"S{pixels_end}").view(np.uint8).reshape(len(values), pixels_end)
        if (rows[:, : len(prefix)] != prefix).any():
            return None
        suffixes = [value[pixels_end:] for value in values]
        labels = {suffix: _parse_suffix_label(suffix) for suffix in set(suffixes)}
    except DecodeError:
        return None
    if None in labels.values():
        return None
    pixels = rows[:, len(prefix) :].reshape(-1, *shape)
    return pixels, np.array([labels[suffix] for suffix in suffixes], np.int32)


def _parse_suffix_label(suffix: bytes) -> int | None:
    """Return the label, or None if `suffix` has a field that would override an earlier one."""
    record = Datum.FromString(suffix)
    other_fields = {field.name for field, _ in record.ListFields()} - {"label", "encoded"}
    return None if other_fields or record.encoded else record.label


def read_raw_pixels(datum: Datum) -> NDArray[Any]:
    """Return the C, H, W pixels of a Datum that is not encoded.

    Raises:
        ContentError: A value is not finite, or the number of values does not match the shape.
    """
    shape = (datum.channels, datum.height, datum.width)
    data = datum.data
    pixels = np.frombuffer(data, np.uint8) if data else np.array(datum.float_data, np.float32)
    if not data and not np.isfinite(pixels).all():
        raise ContentError("the record", "holds a value that is not a finite number")
    if min(shape) < 1 or pixels.size != math.prod(shape):
        raise ContentError(
            "the record", f"holds {pixels.size} values for its shape of {format_chw_as_hwc(shape)}"
        )
    return pixels.reshape(shape)
