"""Converting NumPy and HDF5 files."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import datatools
from datatools.errors import DataError
from tests.support.sources import CLASSES, GRAY_IMAGES, IMAGES, LABELS, assert_same_records

NUMBERS = ("0", "1")


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip")
    return path


def test_own_npz_keeps_classes_and_splits():
    pair = IMAGES, np.take(CLASSES, LABELS)
    stored = datatools.convert({"train": pair, "val": pair}, formats="npz")
    assert_same_records(datatools.convert(stored.path / "arrays.npz", name="copy"), "val")


@pytest.mark.parametrize(("target_type", "width"), [("multilabel", 2), ("regression", 1)])
def test_own_npz_keeps_float_pixels_and_target_names(target_type, width):
    targets = dict(list({"u": LABELS, "v": LABELS}.items())[:width])
    options = {"target_type": target_type, "formats": ["lmdb", "npz"]}
    stored = datatools.convert(
        (IMAGES / 255, targets), pixel_range="keep", label_column=",".join(targets), **options
    )
    copy = datatools.convert(stored.path / "arrays.npz", name="copy", **options)
    assert copy.manifest.target == stored.manifest.target
    assert copy.manifest.splits == stored.manifest.splits


@pytest.mark.parametrize(
    ("image_name", "label_name"),
    [("x_{}", "y_{}"), ("{}_images", "{}_labels"), ("{}X", "{}Y"), ("{}_set_x", "{}_set_y")],
)
def test_npz_arrays_are_paired_by_name(image_name, label_name):
    arrays = {image_name.format(split): GRAY_IMAGES for split in ("train", "test")}
    arrays |= {label_name.format(split): LABELS[:, None] for split in ("train", "test")}
    np.savez_compressed("digits.npz", **arrays)
    assert_same_records(datatools.convert("digits.npz"), "test", GRAY_IMAGES, NUMBERS)


def test_unnamed_arrays_are_paired_by_shape():
    np.savez("pets.npz", np.eye(2)[LABELS], np.asfortranarray(IMAGES))
    assert_same_records(datatools.convert("pets.npz"), classes=NUMBERS)


def test_npy_files_are_paired_by_name():
    Path("pets").mkdir()
    for split in ("train", "test"):
        np.save(f"pets/x_{split}.npy", IMAGES)
        np.save(f"pets/y_{split}.npy", np.take(CLASSES, LABELS))
    assert_same_records(datatools.convert("pets"), "test")
    assert_same_records(datatools.convert("pets/x_test.npy"))
    Path("pets/y_test.npy").unlink()
    with pytest.raises(DataError, match="no column of labels"):
        datatools.convert("pets/x_test.npy")


def test_caffe_hdf5_needs_its_channel_order():
    data = IMAGES[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32) / 255
    for name, rows in {"a.h5": slice(2), "b.h5": slice(2, 6)}.items():
        write_hdf5(name, {"data": data[rows], "label": LABELS[rows].astype(np.float32)})
    Path("train.txt").write_text("a.h5\r\nb.h5\r\n")
    with pytest.raises(DataError, match="Pass --channels rgb or --channels bgr"):
        datatools.convert("train.txt")
    assert_same_records(datatools.convert("train.txt", channels="bgr"), classes=NUMBERS)


def test_hdf5_groups_are_splits():
    arrays = {f"{s}/{n}": a for s in ("train", "val") for n, a in [("x", IMAGES), ("y", LABELS)]}
    path = write_hdf5("pets.h5", arrays | {"classes": np.array(CLASSES, "S")})
    assert_same_records(datatools.convert(path), "val")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": IMAGES, "y": LABELS.astype(object)}, "pickled Python objects"),
        ({"x": IMAGES, "y": LABELS[:5]}, "has 6 images"),
        ({"a": IMAGES, "b": IMAGES, "y": LABELS}, "--image-column"),
        ({"x": IMAGES, "fine_labels": LABELS, "coarse_labels": LABELS}, "--label-column"),
    ],
)
def test_invalid_or_ambiguous_npz_is_refused(arrays, message):
    np.savez("pets.npz", **arrays)
    with pytest.raises(DataError, match=message):
        datatools.convert("pets.npz")


def test_truncated_npy_is_refused():
    np.save("x.npy", IMAGES)
    np.save("y.npy", LABELS)
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    with pytest.raises(DataError, match="ends before its last row"):
        datatools.convert("x.npy")
