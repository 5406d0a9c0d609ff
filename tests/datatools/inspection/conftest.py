"""Small data sets and LMDBs of every record type, made from arrays."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from datatools.core.records import Batch, Source, Split
from datatools.formats.caffe_pb2 import Datum
from datatools.storage.writer import write_dataset
from tests.support.data import write_lmdb


def encode_datum(image, label, encoded):
    """Serialize an H, W, C image in stored channel order as a raw, float or PNG Datum."""
    if encoded:
        buffer = io.BytesIO()
        Image.fromarray(image[..., ::-1] if image.shape[2] == 3 else image[..., 0]).save(
            buffer, "PNG"
        )
        return Datum(data=buffer.getvalue(), label=label, encoded=True).SerializeToString()
    planes = image.transpose(2, 0, 1)
    content = {"data": planes.tobytes()} if image.dtype == np.uint8 else {"float_data": planes.flat}
    shape = dict(zip(("channels", "height", "width"), planes.shape, strict=True))
    return Datum(**shape, **content, label=label).SerializeToString()


def make_lmdb_items(images, labels, encoded=False, paths=None):
    labels = np.broadcast_to(labels, len(images)).tolist()
    keys = [
        f"{index:08d}_{paths[index]}" if paths else f"{index:08d}" for index in range(len(images))
    ]
    values = (
        encode_datum(image, label, encoded) for image, label in zip(images, labels, strict=True)
    )
    return [(key.encode(), value) for key, value in zip(keys, values, strict=True)]


@pytest.fixture
def write_image_lmdb():
    """Write a bare LMDB of images in their stored channel order, or replace its first records."""
    return lambda path, images, labels=0, **options: write_lmdb(
        path, make_lmdb_items(images, labels, **options)
    )


@pytest.fixture
def make_dataset():
    """Write the data set `set`, from a pair of images and labels for each split."""

    def make_split(images, labels, **options):
        keys, values = map(list, zip(*make_lmdb_items(images, labels, **options), strict=True))
        pixels = np.ascontiguousarray(np.transpose(images, (0, 3, 1, 2)))
        return Split([Batch(keys, values, pixels, np.broadcast_to(labels, len(keys)))], None)

    def write_splits(
        classes=("cat", "dog"), channels="bgr", formats=("lmdb",), options=None, **splits
    ):
        shape = splits["train"][0][0].shape
        source = Source(
            name="set",
            shape=shape,
            channels="gray" if shape[2] == 1 else channels,
            classes=tuple(classes),
            splits={name: make_split(*pair, **options or {}) for name, pair in splits.items()},
            origin="arrays",
            verified=False,
        )
        write_dataset(source, Path("set"), formats)
        return Path("set")

    return write_splits


@pytest.fixture
def make_photos():
    """Generate unrelated smooth images."""

    def generate_photos(count, height=32, width=32, seed=0):
        coarse = np.random.default_rng(seed).integers(0, 256, (count, 6, 6, 3), np.uint8)
        return np.array([Image.fromarray(image).resize((width, height)) for image in coarse])

    return generate_photos
