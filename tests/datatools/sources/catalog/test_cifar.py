"""CIFAR's binary and pickled batch files."""

import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools.errors import DataError
from tests.support.data import (
    build_cifar10_files,
    build_cifar10_rows,
    build_tar_gz,
    write_files,
)


def convert_catalog_files(name, contents, files_from="files"):
    write_files("files", contents)
    return datatools.convert(name, files_from=files_from)


def read_images_and_labels(dataset, split):
    records = dataset.records(split)
    return records.images(np.arange(len(records))), records.labels


def dump_python2_pickle(rows):
    """A batch as Python 2 wrote it, with byte strings and NumPy 1's module names."""

    def encode_string(value):
        return b"T" + struct.pack("<i", len(value)) + value

    dtype = b"cnumpy\ndtype\n" + encode_string(b"u1") + b"K\x00K\x01\x87R"
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85"
        + encode_string(b"b")
        + b"\x87R"
        b"(K\x01K" + bytes([len(rows)]) + b"M\x00\x0c\x86" + dtype + b"\x89"
    ) + (encode_string(rows[:, 1:].tobytes()) + b"tb")
    labels = b"](" + b"".join(b"K" + bytes([label]) for label in rows[:, 0]) + b"e"
    return (
        b"\x80\x02}(" + encode_string(b"data") + array + encode_string(b"labels") + labels + b"u."
    )


def build_pickler(protocol, key=str):
    def dump_rows(rows):
        batch = {key("data"): rows[:, 1:].copy(), key("labels"): rows[:, 0].tolist()}
        return pickle.dumps(batch, protocol)

    return dump_rows


@pytest.mark.parametrize("is_archived", [False, True])
@pytest.mark.parametrize(
    "dump",
    [None, dump_python2_pickle, build_pickler(2, str.encode), build_pickler(4), build_pickler(5)],
)
def test_every_cifar10_edition_gives_the_same_records(dump, is_archived):
    rows = build_cifar10_rows()
    contents = (
        {name: dump(batch) for name, batch in rows.items()} if dump else build_cifar10_files()
    )
    dataset = convert_catalog_files(
        "cifar10", {"c.tar.gz": build_tar_gz(contents, "c/")} if is_archived else contents
    )
    train = np.concatenate([rows[f"data_batch_{n}"] for n in range(1, 6)])
    images, labels = read_images_and_labels(dataset, "train")
    np.testing.assert_array_equal(images.transpose(0, 3, 1, 2).reshape(20, -1), train[:, 1:])
    np.testing.assert_array_equal(labels, train[:, 0])
    assert dataset.manifest.channels == "rgb"


@pytest.mark.parametrize("suffix", [".bin", ""])
def test_cifar100_uses_fine_labels(suffix):
    batch = {"data": np.zeros((1, 3072), np.uint8), "coarse_labels": [13], "fine_labels": [26]}
    content = bytes([13, 26]) + bytes(3072) if suffix else pickle.dumps(batch)
    dataset = convert_catalog_files(
        "cifar100", {f"train{suffix}": content, f"test{suffix}": content}
    )
    assert dataset.manifest.classes[dataset.records("test").labels[0]] == "crab"


def test_pickle_cannot_execute_code():
    class CodeExecutingObject:
        def __reduce__(self):
            return os.mkdir, ("executed",)

    with pytest.raises(DataError, match="mkdir, which is not allowed"):
        convert_catalog_files(
            "cifar10", dict.fromkeys(build_cifar10_rows(), pickle.dumps(CodeExecutingObject()))
        )
    assert not Path("executed").exists()
