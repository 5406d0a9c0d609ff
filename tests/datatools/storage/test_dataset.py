import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datatools
from datatools.errors import DataError
from datatools.formats import datum, lmdb_reader
from datatools.storage import dataset
from tests.support.data import build_random_batch, read_lmdb_items, write_lmdb


@pytest.mark.parametrize("limit", [0, 1 << 30], ids=["streamed", "in memory"])
def test_random_access_gives_rgb(monkeypatch, limit):
    monkeypatch.setattr(dataset, "MEMORY_LIMIT", limit)
    batch = build_random_batch()
    write_lmdb("db", [(bytes([n, 0]), value) for n, value in enumerate(batch.values)])
    indices = np.array([99, 0, 7, 7])
    expected = batch.pixels[indices, ::-1].transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(dataset.Records(Path("db"), "bgr").images(indices), expected)


def write_encoded_lmdb(images):
    """Store H, W, C `images` as PNG files. A bytes object is stored as it is."""

    def encode_png(image):
        Image.fromarray(image.squeeze()).save(stream := io.BytesIO(), "PNG")
        return stream.getvalue()

    files = [image if isinstance(image, bytes) else encode_png(image) for image in images]
    values = datum.encode_files(files, np.arange(len(files)))
    return write_lmdb("db", [(bytes([index]), value) for index, value in enumerate(values)])


def generate_compressible_images(channel_count):
    blocks = np.random.default_rng(0).integers(0, 256, (13, 6, 8, channel_count), np.uint8)
    return blocks.repeat(30, 1).repeat(25, 2)


@pytest.mark.parametrize("limit", [0, 1 << 30], ids=["streamed", "in memory"])
@pytest.mark.parametrize("channels", ["bgr", "gray"])
@pytest.mark.parametrize("thread_count", [1, 3])
def test_encoded_records_decode_to_rgb(monkeypatch, limit, channels, thread_count):
    monkeypatch.setattr(dataset, "MEMORY_LIMIT", limit)
    monkeypatch.setattr(lmdb_reader, "DECODER_THREAD_COUNT", thread_count)
    images = generate_compressible_images(1 if channels == "gray" else 3)
    records = dataset.Records(write_encoded_lmdb(images), channels)
    indices = np.random.default_rng(0).integers(13, size=14)
    np.testing.assert_array_equal(records.images(indices), images[indices], strict=True)
    assert records.images(indices).flags.c_contiguous
    assert records.labels.tolist() == list(range(13))


def test_decoder_threads_report_the_first_invalid_record(monkeypatch):
    monkeypatch.setattr(lmdb_reader, "DECODER_THREAD_COUNT", 3)
    images = list(generate_compressible_images(3))
    images[4], images[5] = images[4][:10], b"not an image"
    with pytest.raises(lmdb_reader.MixedShapesError, match="is 10x200x3, but"):
        dataset.Records(write_encoded_lmdb(images), "bgr")


def test_changed_records_fail_the_fingerprint_check():
    sample = datatools.convert("mnist-sample")
    (key, _), (_, other) = read_lmdb_items(sample.get_lmdb_path("test"))[:2]
    write_lmdb(sample.get_lmdb_path("test"), [(key, other)])
    with pytest.raises(DataError, match=r"not those that dataset\.json describes"):
        sample.records("test")
