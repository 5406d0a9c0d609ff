"""What `convert_mnist` writes, and what it leaves alone."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datatools
from datatools.errors import DataError
from datatools.formats import binaryproto
from tests.support.data import (
    build_cifar10_files,
    build_cifar10_rows,
    build_mnist_files,
    read_lmdb_items,
    run_datatools_cli,
    snapshot_directory,
    write_files,
)
from tests.support.kills import count_records_after_each_kill


@pytest.fixture(autouse=True)
def write_source_files(working_directory):
    write_files("old", build_mnist_files(0)[0])
    write_files("new", build_mnist_files(1, train=40)[0])


def convert_mnist(files, **options):
    return datatools.convert("mnist", files_from=files, out="out", **options)


def test_manifest_and_mean_match_numpy():
    dataset = datatools.convert("cifar10", files_from=write_files("cifar", build_cifar10_files()))
    rows = [batch for name, batch in build_cifar10_rows().items() if name != "test_batch"]
    pixels = np.concatenate(rows)[:, 1:].reshape(-1, 3, 32, 32)
    metadata = json.loads(run_datatools_cli("info", dataset.path, "--json").stdout)
    assert metadata == json.loads((dataset.path / "dataset.json").read_text())
    assert (metadata["format"], metadata["shape"], metadata["channels"]) == (2, [32, 32, 3], "rgb")
    assert metadata["mean"] == pytest.approx(pixels.mean((0, 2, 3)))
    assert metadata["std"] == pytest.approx(pixels.std((0, 2, 3)))
    values = b"".join(value for _, value in read_lmdb_items(dataset.get_lmdb_path("train")))
    assert metadata["splits"]["train"]["fingerprint"] == hashlib.sha256(values).hexdigest()
    mean = binaryproto.read_mean(dataset.path / "mean.binaryproto")
    np.testing.assert_allclose(mean, pixels.mean(0), rtol=1e-6)
    np.testing.assert_array_equal(dataset.read_mean_image(), mean.transpose(1, 2, 0))


def test_formats_accumulate_in_one_directory():
    images, labels = build_mnist_files(0)[1]["train"]
    for flag in ("--npz", "--folders", "--lmdb"):
        result = run_datatools_cli(
            "convert", "fashion-mnist", flag, "--from", "old", "--out", "out"
        )
        assert result.stdout == "out: 30 train, 10 test\n"
    assert datatools.info("out")["stored_as"] == ["npz", "folders", "lmdb"]
    with np.load("out/fashion-mnist.npz") as archive:
        np.testing.assert_array_equal(archive["x_train"], images[..., None])
        np.testing.assert_array_equal(archive["y_train"], labels)
        assert (len(archive["x_test"]), archive["classes"][0]) == (10, "T-shirt/top")
    root = Path("out/fashion-mnist_images")
    lines = [line.rsplit(" ", 1) for line in (root / "train.txt").read_text().splitlines()]
    assert lines[0] == ["train/T-shirt%2Ftop/00000000.png", "0"]
    np.testing.assert_array_equal([Image.open(root / name) for name, _ in lines], images)


def test_an_identical_convert_changes_nothing():
    formats = ["lmdb", "npz", "folders"]
    convert_mnist("old", formats=formats)
    inodes = {path: path.stat().st_ino for path in Path("out").rglob("*")}
    convert_mnist("old", formats=formats)
    assert inodes == {path: path.stat().st_ino for path in Path("out").rglob("*")}


def test_different_dataset_needs_force_and_other_files_are_kept():
    write_files("out", {"lenet.prototxt": b"mine"})
    convert_mnist("old", formats=["lmdb", "npz"])
    before = snapshot_directory("out")
    with pytest.raises(DataError, match=r"differs in its records.*--force"):
        convert_mnist("new")
    assert snapshot_directory("out") == before
    assert len(convert_mnist("new", force=True).records("train")) == 40
    names = "dataset.json lenet.prototxt mean.binaryproto mnist_test_lmdb mnist_train_lmdb"
    assert " ".join(sorted(path.name for path in Path("out").iterdir())) == names


@pytest.mark.parametrize("name", ["mean.binaryproto", "mnist_test_lmdb/data.mdb", "dataset.json"])
def test_unlisted_files_need_force(name):
    before = snapshot_directory(write_files("out", {name: b"mine"}))
    with pytest.raises(DataError, match="--force"):
        convert_mnist("old")
    assert snapshot_directory("out") == before


def test_a_failed_forced_convert_keeps_the_old_set():
    convert_mnist("old")
    before = snapshot_directory("out")
    Path("new/t10k-labels-idx1-ubyte").write_bytes(b"")
    with pytest.raises(DataError):
        convert_mnist("new", force=True)
    assert snapshot_directory("out") == before


def test_a_damaged_copy_is_reported_and_repaired_by_force():
    database = convert_mnist("old").get_lmdb_path("train") / "data.mdb"
    database.write_bytes(database.read_bytes()[:20_000])
    assert "is truncated" in run_datatools_cli("info", "out").stderr
    with pytest.raises(DataError, match="damaged or has been changed"):
        convert_mnist("old")
    assert len(convert_mnist("old", force=True).records("train")) == 30


@pytest.mark.parametrize("name", ["../up", "a/b", "", ".hidden"])
def test_unsafe_name_is_rejected(name):
    with pytest.raises(DataError, match="--name"):
        convert_mnist("old", name=name)


def test_kill_at_any_step_leaves_the_old_or_new_dataset():
    counts = count_records_after_each_kill(
        'convert("mnist", files_from="old", out="out", force=True)',
        'convert("mnist", files_from="new", out="out", force=True)',
    )
    assert counts == sorted(counts)
    assert set(counts) == {"30 10", "40 10"}
    assert len(counts) > 8


def test_a_full_disk_leaves_the_old_set():
    convert_mnist("old")
    before = snapshot_directory("out")
    command = 'ulimit -f 200; exec "$0" -m datatools convert mnist-sample --out out --force'
    result = subprocess.run(["sh", "-c", command, sys.executable], capture_output=True, text=True)
    assert result.returncode == 1
    assert "is the disk full?" in result.stderr
    assert snapshot_directory("out") == before


def test_concurrent_conversions_to_one_directory_succeed():
    command = [sys.executable, "-m", "datatools", "convert", "mnist-sample"]
    processes = [subprocess.Popen(command) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(datatools.open_dataset("data/mnist-sample").records("train")) == 4_000
