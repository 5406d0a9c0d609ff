"""Builds small data sets in the published layouts, and reads back what was written."""

import io
import struct
import tarfile
from pathlib import Path

import lmdb
import numpy as np
from click.testing import CliRunner

from datatools.cli import main
from datatools.core.records import Batch
from datatools.formats import datum


def run_datatools_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def encode_idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def build_mnist_files(seed=0, train=30, test=10):
    """File contents by name, and the (images, labels) of each split."""
    rng = np.random.default_rng(seed)
    contents, arrays = {}, {}
    for split, prefix, count in (("train", "train", train), ("test", "t10k", test)):
        images = rng.integers(0, 256, (count, 28, 28), np.uint8)
        labels = (np.arange(count) % 10).astype(np.uint8)
        contents[f"{prefix}-images-idx3-ubyte"] = encode_idx(images)
        contents[f"{prefix}-labels-idx1-ubyte"] = encode_idx(labels)
        arrays[split] = images, labels
    return contents, arrays


def build_cifar10_rows(per_file=4):
    """Rows of a label and 3,072 pixels, by file name without its suffix. Not in order."""
    rng = np.random.default_rng(0)
    rows = {}
    for name in (*(f"data_batch_{n}" for n in (4, 1, 5, 3, 2)), "test_batch"):
        rows[name] = rng.integers(0, 256, (per_file, 3073), np.uint8)
        rows[name][:, 0] %= 10
    return rows


def build_cifar10_files(per_file=4):
    return {f"{name}.bin": rows.tobytes() for name, rows in build_cifar10_rows(per_file).items()}


def write_files(directory, contents):
    for name, content in contents.items():
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return Path(directory)


def build_tar_gz(contents, prefix=""):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in contents.items():
            info = tarfile.TarInfo(prefix + name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def read_lmdb_items(path):
    with lmdb.open(str(path), readonly=True, lock=False) as env, env.begin() as transaction:
        return list(transaction.cursor())


def write_lmdb(path, items, map_size=1 << 26):
    with lmdb.open(str(path), map_size) as env, env.begin(write=True) as transaction:
        for key, value in items:
            transaction.put(key, value)
    return Path(path)


def snapshot_directory(directory):
    """Everything under a directory: each file's bytes, and None for each directory."""
    paths = Path(directory).rglob("*")
    return {
        str(path.relative_to(directory)): path.read_bytes() if path.is_file() else None
        for path in paths
    }


def build_random_batch(count=100, side=16):
    pixels = np.random.default_rng(0).integers(0, 256, (count, 3, side, side), np.uint8)
    labels = np.arange(count)
    return Batch([b"%08d" % n for n in labels], datum.encode_batch(pixels, labels), pixels, labels)
