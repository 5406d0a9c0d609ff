"""Finding the files of a catalog data set."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools.errors import DataError
from tests.support.catalog import convert_catalog_files
from tests.support.data import (
    build_mnist_files,
    build_tar_gz,
    write_files,
)

MNIST, ARRAYS = build_mnist_files()
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def read_images_and_labels(dataset, split):
    records = dataset.records(split)
    return records.images(np.arange(len(records))), records.labels


@pytest.mark.parametrize(
    "contents",
    [
        MNIST,
        {f"{name}.gz": gzip.compress(content) for name, content in MNIST.items()},
        {f"{name}.gz": content for name, content in MNIST.items()},
        {name.replace("-idx", ".idx").upper(): content for name, content in MNIST.items()},
        {f"{name}/{name}": content for name, content in MNIST.items()},
        {
            f"MNIST/raw/{n}{s}": f(c)
            for n, c in MNIST.items()
            for s, f in (("", bytes), (".gz", gzip.compress))
        },
        {"mnist.tgz": build_tar_gz(MNIST, "../../up/"), "broken.zip": b"PK"},
    ],
    ids=["plain", "zipped", "decompressed with gz suffix", "renamed", "nested", "both", "tar"],
)
def test_mnist_files_are_found_in_any_packaging(contents):
    dataset = convert_catalog_files("mnist", contents)
    for split, (images, labels) in ARRAYS.items():
        np.testing.assert_array_equal(read_images_and_labels(dataset, split)[0][..., 0], images)
        np.testing.assert_array_equal(read_images_and_labels(dataset, split)[1], labels)
    assert not dataset.manifest.verified
    assert sorted(path.name for path in Path().iterdir()) == ["data", "files"]


def test_error_lists_missing_files():
    with pytest.raises(DataError, match=f"it lacks {LABELS}$"):
        convert_catalog_files(
            "mnist", {name: content for name, content in MNIST.items() if name != LABELS}
        )


def test_two_different_copies_are_rejected():
    write_files("files/a", MNIST)
    with pytest.raises(DataError, match="differ, and either could be mnist"):
        convert_catalog_files(
            "mnist", {f"b/{name}": content for name, content in build_mnist_files(1)[0].items()}
        )


def test_published_files_are_identified_by_checksum():
    shutil.copytree(datatools.CATALOG["mnist-sample"].embedded_in, "files")
    assert datatools.convert("mnist-sample", files_from="files").manifest.verified
    with pytest.raises(DataError, match="a file of mnist-sample, not of kmnist"):
        datatools.convert("kmnist", files_from="files")
