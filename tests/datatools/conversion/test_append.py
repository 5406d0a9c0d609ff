"""`--append`."""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools.errors import DataError
from tests.support.data import (
    build_cifar10_files,
    read_lmdb_items,
    snapshot_directory,
    write_files,
    write_lmdb,
)
from tests.support.images import (
    encode_file,
    generate_noise,
    read_images,
    write_classes,
)
from tests.support.kills import count_records_after_each_kill


def count_splits_per_image(dataset):
    split_counts = Counter()
    for split in dataset.manifest.splits:
        split_counts.update({image.tobytes() for image in read_images(dataset, split)})
    return set(split_counts.values())


@pytest.mark.parametrize(
    "options", [{}, {"resize": (4, 6), "fit": "pad", "gray": True, "encoded": True}]
)
def test_appending_equals_converting_at_once(options):
    write_classes("first", cat=3, dog=2)
    write_classes("second", 10, dog=2, emu=1)
    datatools.convert("first", out="out", formats=["lmdb", "npz"], **options)
    appended = datatools.convert("second", out="out", append=True)
    shutil.copytree("second", "first", dirs_exist_ok=True)
    converted_at_once = datatools.convert("first", formats=["lmdb", "npz"], **options)
    assert read_lmdb_items(appended.get_lmdb_path("train")) == read_lmdb_items(
        converted_at_once.get_lmdb_path("train")
    )
    assert appended.manifest.find_difference(converted_at_once.manifest) is None
    for name in ("mean.binaryproto", "first.npz"):
        assert (appended.path / name).read_bytes() == (converted_at_once.path / name).read_bytes()


def test_new_class_does_not_change_existing_labels():
    datatools.convert(write_classes("first", dog=1), out="out")
    appended = datatools.convert(write_classes("second", 5, cat=1, dog=1), out="out", append=True)
    assert appended.manifest.classes == ("dog", "cat")
    assert appended.records("train").labels.tolist() == [0, 1, 0]


def test_append_adds_only_new_records_without_leakage(capsys):
    datatools.convert(write_classes("photos", cat=20), split={"val": 0.5})
    before = snapshot_directory("data")
    datatools.convert("photos", append=True)
    assert snapshot_directory("data") == before
    assert "20 of these records are in the data set already" in capsys.readouterr().err
    write_files("photos", {f"cat/copy{n}.png": encode_file(generate_noise(n)) for n in range(30)})
    extended = datatools.convert("photos", append=True, split={"val": 0.5})
    assert [split.count for split in extended.manifest.splits.values()] == [25, 25]
    assert count_splits_per_image(extended) == {1}


def test_images_appended_to_rgb_dataset_are_stored_as_rgb():
    datatools.convert("cifar10", files_from=write_files("cifar", build_cifar10_files()))
    write_files("more", {"frog/a.png": encode_file(generate_noise(0, 32, 32))})
    dataset = datatools.convert("more", name="cifar10", append=True)
    np.testing.assert_array_equal(read_images(dataset)[-1], generate_noise(0, 32, 32))
    assert (dataset.records("train").labels[-1], len(dataset.records("test"))) == (6, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"big\.png is 9x9x3, but each record in out is 8x8x3"),
        ({"resize": (9, 9)}, "--resize does not agree"),
        ({"gray": True}, "--gray does not agree"),
        ({"fit": "pad"}, "--fit does not agree"),
    ],
)
def test_rejected_append_leaves_dataset_unchanged(options, message):
    datatools.convert(write_classes("photos", cat=2), out="out")
    before = snapshot_directory("out")
    write_files("more", {"cat/big.png": encode_file(generate_noise(0, 9, 9))})
    with pytest.raises(DataError, match=message):
        datatools.convert("more", out="out", append=True, **options)
    assert snapshot_directory("out") == before


def test_append_rejects_dataset_with_modified_records():
    path = datatools.convert(write_classes("photos", cat=2), out="out").get_lmdb_path("train")
    (key, _), (_, other) = read_lmdb_items(path)
    write_lmdb(path, [(key, other)])
    with pytest.raises(DataError, match=r"not those that dataset\.json describes"):
        datatools.convert(write_classes("more", 5, cat=1), out="out", append=True)


def test_append_is_atomic_when_killed():
    write_classes("photos", cat=3)
    write_classes("more", 5, dog=2)
    record_counts = count_records_after_each_kill(
        'convert("photos", out="out", force=True)', 'convert("more", out="out", append=True)'
    )
    assert record_counts == sorted(record_counts)
    assert set(record_counts) == {"3", "5"}


def test_full_disk_during_append_leaves_dataset_unchanged():
    datatools.convert(write_classes("photos", cat=2), out="out", resize=(64, 64))
    write_classes("more", 5, cat=30)
    before = snapshot_directory("out")
    command = 'ulimit -f 200; exec "$0" -m datatools convert more --out out --append'
    process = subprocess.run(["sh", "-c", command, sys.executable], capture_output=True, text=True)
    assert (process.returncode, "is the disk full?" in process.stderr) == (1, True)
    assert snapshot_directory(Path("out")) == before


def test_appending_image_with_changed_label_is_rejected():
    write_classes("photos", cat=3, dog=3)
    before = snapshot_directory(datatools.convert("photos").path)
    moved = next(Path("photos/cat").iterdir())
    Path("photos/dog/moved").mkdir()
    moved.rename(Path("photos/dog/moved", moved.name))
    with pytest.raises(
        DataError, match="is labelled dog, but the data set has the same image as cat"
    ):
        datatools.convert("photos", append=True)
    assert snapshot_directory("data/photos") == before
