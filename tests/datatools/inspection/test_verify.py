import json
import os
from pathlib import Path

import lmdb
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import datatools
from datatools.formats import binaryproto
from datatools.utils import filesystem
from tests.support.data import read_lmdb_items, run_datatools_cli, snapshot_directory, write_lmdb

TRAIN, TEST = Path("set/set_train_lmdb"), Path("set/set_test_lmdb")
MEAN, MANIFEST = Path("set/mean.binaryproto"), Path("set/dataset.json")


@pytest.fixture
def write_small_dataset(make_dataset, make_photos):
    def write_formats(*formats):
        train, test = (make_photos(4, 8, 8), [0, 1, 0, 1]), (make_photos(2, 8, 8, seed=1), [0, 1])
        return make_dataset(formats=["lmdb", *formats], train=train, test=test)

    return write_formats


def get_single_problem(path="set"):
    (problem,) = datatools.verify(path).problems
    return problem


def test_valid_dataset_passes_and_is_not_modified(write_small_dataset):
    before = snapshot_directory(write_small_dataset("npz", "folders"))
    result = run_datatools_cli("verify", "set")
    assert (result.exit_code, result.stdout) == (0, "set is sound: 6 records checked\n")
    assert snapshot_directory("set") == before


@pytest.mark.parametrize("record_type", ["encoded", "float", "unknown order"])
def test_every_record_type_passes(make_dataset, make_photos, record_type):
    images = make_photos(3) / np.float32(7e4) if record_type == "float" else make_photos(3)
    channels = None if record_type == "unknown order" else "bgr"
    options = {"encoded": record_type == "encoded"}
    make_dataset(channels=channels, formats=["lmdb", "npz"], options=options, train=(images, 0))
    assert datatools.verify("set").to_json() == {
        "ok": True,
        "records": {"train": 3},
        "problems": [],
    }


def test_any_corrupted_byte_is_detected(write_small_dataset):
    write_small_dataset()
    records = read_lmdb_items(TEST)

    @settings(suppress_health_check=[HealthCheck.too_slow])
    @given(st.sampled_from(records), st.integers(0, len(records[0][1]) - 1), st.integers(1, 255))
    def check_corrupted_byte(item, byte_index, bits):
        value = bytearray(item[1])
        value[byte_index] ^= bits
        write_lmdb(TEST, [*records, (item[0], bytes(value))])
        problems = datatools.verify("set").problems
        assert problems
        assert all(str(TEST) in problem for problem in problems)

    check_corrupted_byte()


def test_modified_image_changes_fingerprint_and_mean(
    write_small_dataset, write_image_lmdb, make_photos
):
    write_small_dataset()
    write_image_lmdb(TRAIN, 255 - make_photos(1, 8, 8))
    result = run_datatools_cli("verify", "set", "--json")
    problems = json.loads(result.stdout)["problems"]
    change = np.abs(255 - 2 * make_photos(1, 8, 8).astype(int)).max() / 4
    assert result.exit_code == 1
    assert "fingerprint" in problems[0]
    assert problems[-1] == f"{MEAN} differs from the mean of the train split by up to {change:.4g}"


def test_deleted_record_is_detected(write_small_dataset):
    write_small_dataset()
    with lmdb.open(str(TEST)) as env, env.begin(write=True) as transaction:
        transaction.delete(b"00000001")
    assert datatools.verify("set").problems[:2] == (
        f"dataset.json counts 2 in {TEST}, which has 1",
        f"dataset.json counts 1 of 'dog' in {TEST}, which has 0",
    )


@pytest.mark.parametrize(
    ("side", "dtype", "label", "message"),
    [
        (9, np.uint8, 1, "is 9x8x3, but dataset.json says 8x8x3"),
        (8, np.uint8, 2, "has the label 2, but labels run from 0 to 1"),
        (8, np.uint8, -56, "has the label -56, but labels run from 0 to 1"),
        (8, np.float32, 1, "holds float32 values, but record '00000000' holds uint8"),
    ],
)
def test_invalid_shape_label_or_dtype_names_the_record(
    write_small_dataset, write_image_lmdb, side, dtype, label, message
):
    write_small_dataset()
    write_image_lmdb(
        TEST, [np.zeros((8, 8, 3), np.uint8), np.zeros((side, 8, 3), dtype)], [0, label]
    )
    assert get_single_problem() == f"{TEST}: record '00000001' {message}"


def test_bare_lmdb_is_checked_against_first_record(write_image_lmdb):
    images = [np.zeros((2, 2, 1), np.float32) for _ in range(3)] + [np.zeros((2, 3, 1), np.float32)]
    images[1][0, 0] = np.nan
    write_image_lmdb("db", images, [0, 0, 1000, 0])
    assert datatools.verify("db").problems == (
        "db: record '00000001' holds a value that is not a finite number",
        "db: record '00000003' is 2x3x1, but record '00000000' is 2x2x1",
    )


def test_invalid_records_beyond_limit_are_counted():
    write_lmdb("db", [(b"%04d" % index, b"\xff") for index in range(1020)])
    problems = datatools.verify("db").problems
    assert (len(problems), problems[-1]) == (21, "db has 1,000 more faulty records")


def test_independent_problems_are_all_reported(write_small_dataset):
    write_small_dataset()
    os.truncate(TEST / "data.mdb", 9000)
    MEAN.unlink()
    missing, truncated = datatools.verify("set").problems
    assert (missing, "truncated" in truncated) == (f"{MEAN} is missing", True)
    assert datatools.verify(TRAIN).problems == (f"{MEAN.resolve()} is missing",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda mean: mean[::-1], "differs from the mean"),
        (np.round, "differs from the mean"),
        (lambda mean: mean * np.nan, "differs from the mean"),
        (lambda mean: mean[:, 1:], "is 7x8x3, but the images are 8x8x3"),
    ],
)
def test_modified_mean_file_is_detected(write_small_dataset, change, message):
    write_small_dataset()
    MEAN.write_bytes(binaryproto.encode_mean(change(binaryproto.read_mean(MEAN))))
    assert message in get_single_problem()


@pytest.mark.parametrize("field", ["mean", "std"])
def test_modified_manifest_statistics_are_detected(write_small_dataset, field):
    write_small_dataset()
    manifest = json.loads(MANIFEST.read_text())
    manifest[field][2] += 0.01
    MANIFEST.write_text(json.dumps(manifest))
    assert get_single_problem().startswith(f"the {field} of the train split is")


def test_npz_is_compared_with_lmdb(write_small_dataset):
    path = write_small_dataset("npz") / "set.npz"
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez_compressed(path, **arrays | {"y_test": arrays["y_test"][::-1]})
    assert get_single_problem() == f"the test labels in {path} differ from those in {TEST}"
    os.truncate(path, 100)
    assert get_single_problem().startswith(f"{path} is damaged")
    path.unlink()
    assert get_single_problem() == f"{path} is missing"


def test_image_directory_is_compared_with_lmdb(write_small_dataset):
    path = write_small_dataset("folders") / "set_images/train/dog/00000001.png"
    Image.new("RGB", (8, 8)).save(path)
    assert get_single_problem().startswith("the train images in set/set_images differ")
    filesystem.remove_path(path)
    assert "train.txt line 2 cannot be read" in get_single_problem()
