"""Reading and validating the files of a catalog data set."""

import gzip
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools.errors import DataError
from tests.support.catalog import convert_catalog_files
from tests.support.data import (
    build_cifar10_files,
    build_mnist_files,
    encode_idx,
    read_lmdb_items,
)

MNIST, ARRAYS = build_mnist_files()
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def test_record_bytes_match_protobuf_wire_format():
    with zipfile.ZipFile("archive.zip", "w") as archive:
        for name, content in MNIST.items():
            archive.writestr(name, content)
    datatools.convert("mnist", files_from="archive.zip")
    header, label_zero = b"\x08\x01\x10\x1c\x18\x1c\x22\x90\x06", b"\x28\x00"
    expected = b"00000000", header + ARRAYS["train"][0][0].tobytes() + label_zero
    assert read_lmdb_items("data/mnist/mnist_train_lmdb")[0] == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (IMAGES, MNIST[IMAGES][:-1], "describes 23,536 bytes and it has 23,535"),
        (IMAGES, gzip.compress(MNIST[IMAGES])[:-20], "truncated or damaged"),
        (IMAGES, gzip.compress(MNIST[IMAGES])[:-8] + bytes(8), "truncated or damaged"),
        (IMAGES, struct.pack(">4I", 2051, 2**32 - 1, 2**31, 28), "truncated or damaged"),
        (IMAGES, MNIST[LABELS], "not an IDX file of images"),
        (IMAGES, b"", "not an IDX file of images"),
        (
            IMAGES,
            encode_idx(np.zeros((30, 8, 9), np.uint8)),
            "8x9x1, but those of mnist are 28x28x1",
        ),
        (LABELS, encode_idx(np.zeros(29, np.uint8)), "30 images but .* 29 labels"),
        (LABELS, encode_idx(np.arange(30, dtype=np.uint8)), "record 10 has the label 10"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_is_reported_and_no_output_remains(name, content, message):
    with pytest.raises(DataError, match=message) as error:
        convert_catalog_files("mnist", MNIST | {name: content})
    assert name in str(error.value)
    assert not Path("data").exists()


@pytest.mark.parametrize("size", [3073 * 9_999, 3073 * 10_000 - 1])
def test_truncated_cifar_file_is_rejected(size):
    contents = build_cifar10_files() | {"data_batch_1.bin": bytes(3073 * 10_000)}
    with pytest.raises(DataError, match=r"data_batch_2\.bin is truncated"):
        convert_catalog_files("cifar10", contents | {"data_batch_2.bin": bytes(size)})


def test_mnist_sample_has_balanced_classes():
    splits = datatools.convert("mnist-sample").manifest.splits
    assert (splits["train"].class_counts, splits["test"].class_counts) == ((400,) * 10, (100,) * 10)
