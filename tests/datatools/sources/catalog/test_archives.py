"""Corrupt and oversized archives."""

import gzip

import pytest

from datatools.errors import DataError
from datatools.sources.catalog import archives
from tests.support.catalog import convert_catalog_files
from tests.support.data import (
    build_cifar10_files,
    build_mnist_files,
    build_tar_gz,
)

MNIST, ARRAYS = build_mnist_files()
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


@pytest.mark.parametrize("retained_fraction", [0.01, 0.5, 0.9999])
def test_truncated_archive_is_rejected(retained_fraction):
    archive = build_tar_gz(build_cifar10_files())
    with pytest.raises(DataError, match=r"cifar-10-binary\.tar\.gz.* is truncated"):
        convert_catalog_files(
            "cifar10", {"cifar-10-binary.tar.gz": archive[: int(len(archive) * retained_fraction)]}
        )


def test_decompressed_size_over_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(DataError, match="over the limit of 1 MiB"):
        convert_catalog_files("mnist", MNIST | {IMAGES: gzip.compress(bytes(2 << 20))})
