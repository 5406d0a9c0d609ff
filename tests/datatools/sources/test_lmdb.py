"""Existing LMDBs as sources."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools.conversion.resolver import resolve_dataset
from datatools.errors import DataError
from datatools.formats.caffe_pb2 import Datum
from datatools.sources.lmdb import infer_lmdb_preprocessor
from datatools.storage.preprocessor import Preprocessor
from tests.support.data import read_lmdb_items, run_datatools_cli, write_lmdb
from tests.support.images import (
    convert_files,
    encode_file,
    generate_noise,
    read_images,
    write_list,
    write_records,
)

# Red and green are a pixel's coordinates, so any difference in geometry changes the values.
ROWS, COLUMNS = np.mgrid[0:256:4, 0:256]
WIDE_PNG = encode_file(np.dstack([ROWS, COLUMNS, ROWS * 0]).astype(np.uint8))


def test_raw_records_keep_their_keys_and_bytes():
    dataset = datatools.convert(write_records("old_lmdb", [generate_noise(0), generate_noise(1)]))
    assert read_lmdb_items(dataset.get_lmdb_path("train")) == read_lmdb_items("old_lmdb")
    manifest = dataset.manifest
    assert (manifest.name, manifest.channels, manifest.classes) == ("old", None, ("0", "1"))
    np.testing.assert_array_equal(read_images(dataset)[0], generate_noise(0))


@pytest.mark.parametrize(
    "options", [{"gray": True}, {"encoded": True}, {"formats": "npz"}, {"formats": "folders"}]
)
def test_unknown_channel_order_requires_channels_option(options):
    with pytest.raises(DataError, match="Pass --channels bgr if"):
        datatools.convert(write_records("db", [generate_noise(0)]), **options)


@pytest.mark.parametrize("options", [{}, {"encoded": True}, {"resize": (8, 8)}])
@pytest.mark.parametrize(("order", "step"), [("rgb", 1), ("bgr", -1)])
def test_channels_option_sets_channel_order(order, step, options):
    dataset = datatools.convert(write_records("db", [generate_noise(0)]), channels=order, **options)
    np.testing.assert_array_equal(read_images(dataset)[0], generate_noise(0)[..., ::step])


def test_float_records_keep_their_dtype():
    write_records("db", [np.full((4, 4, 2), value, np.float32) for value in (-0.5, 300.25)])
    for size in (None, (2, 2)):
        images = read_images(datatools.convert("db", resize=size, force=True))
        assert (images.dtype, images[:, 0, 0, 1].tolist()) == (np.float32, [-0.5, 300.25])


def test_encoded_records_of_mixed_sizes_require_resize():
    files = [
        encode_file(generate_noise(0, channel_count=1)),
        encode_file(generate_noise(1)),
        encode_file(generate_noise(2, 12, 9)),
    ]
    values = (Datum(data=file, encoded=True).SerializeToString() for file in files)
    write_lmdb("db", zip([b"a", b"b", b"c"], values, strict=True))
    with pytest.raises(DataError, match=r"'c' is 12x9x3, but .*'a' is 8x8x3\. Pass --resize"):
        datatools.convert("db")
    images = read_images(datatools.convert("db", resize=(8, 8)))
    np.testing.assert_array_equal(
        images[:2], [np.dstack([generate_noise(0, channel_count=1)] * 3), generate_noise(1)]
    )


def test_invalid_record_is_reported_unless_skip_bad():
    write_lmdb(write_records("db", [generate_noise(0)]), [(b"junk", b"\xff\xff")])
    with pytest.raises(DataError, match="record 'junk' is not a Caffe Datum"):
        datatools.convert("db")
    assert datatools.convert("db", skip_bad=True).manifest.skipped == 1


def test_lmdb_directory_is_split_by_name():
    Path("pets").mkdir()
    write_records(
        "pets/pets_train_lmdb",
        [generate_noise(0, channel_count=1), generate_noise(1, channel_count=1)],
    )
    write_records("pets/pets_test_lmdb", [generate_noise(2, channel_count=1)])
    manifest = datatools.convert("pets", classes=write_list("names", "cat\ndog")).manifest
    assert (manifest.channels, manifest.classes) == ("gray", ("cat", "dog"))
    assert {name: split.count for name, split in manifest.splits.items()} == {"train": 2, "test": 1}


@pytest.mark.parametrize(
    ("command", "path"),
    [
        *((command, "old") for command in ("verify", "info", "audit", "convert")),
        ("info", "old/val_lmdb"),
        ("convert", "old/val_lmdb/data.mdb"),
    ],
)
def test_unreadable_split_raises_permission_error(command, path, monkeypatch):
    """Caffe creates its LMDBs with mode 744. Root can read any mode, so the error is mocked."""
    Path("old").mkdir()
    for split in ("train", "val"):
        write_records(f"old/{split}_lmdb", [generate_noise(0), generate_noise(1)])

    def stat_or_deny(path, *, real_stat=os.stat, **options):
        if "val_lmdb/" in str(path):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real_stat(path, **options)

    monkeypatch.setattr(os, "stat", stat_or_deny)
    with pytest.raises(PermissionError, match="val_lmdb"):
        getattr(datatools, command)(path)


def test_manifest_takes_precedence_over_key_format():
    lmdb_path = convert_files([WIDE_PNG], resize=(8, 8), fit="pad").get_lmdb_path("train")
    assert infer_lmdb_preprocessor(lmdb_path / "data.mdb") == Preprocessor("bgr", (8, 8), "pad")
    assert infer_lmdb_preprocessor(write_records("db", [generate_noise(0)])) == Preprocessor(
        None, (8, 8)
    )


def test_single_file_lmdb_works_in_every_command():
    write_records("db", [generate_noise(0), generate_noise(1)])
    Path("set").mkdir()
    shutil.copy("db/data.mdb", "set/train.db")
    for source in ("set/train.db", "set"):
        converted = datatools.convert(source, out="out", force=True)
        assert read_lmdb_items(converted.get_lmdb_path("train")) == read_lmdb_items("db")
        np.testing.assert_array_equal(
            read_images(resolve_dataset(source)), [generate_noise(0), generate_noise(1)]
        )
        for command in ("info", "verify", "audit"):
            assert run_datatools_cli(command, source).exit_code == 0
    assert datatools.info("set/train.db") == datatools.info("db")
    assert (
        run_datatools_cli(
            "show", "set/train.db", "--out", "sheet.png", "--channels", "rgb"
        ).exit_code
        == 0
    )
    np.testing.assert_array_equal(datatools.mean("set/train.db"), datatools.mean("db"))
    assert list(Path("set").iterdir()) == [Path("set/train.db")]
