import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datatools
from datatools.formats import binaryproto
from tests.support.data import run_datatools_cli


def split_output_into_words(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_dataset_counts_are_listed_by_split_and_class(make_dataset, make_photos):
    path = make_dataset(
        ["猫", "b\x1b[2J"], train=(make_photos(3), [0, 1, 1]), val=(make_photos(1), 1)
    )
    lines = split_output_into_words(run_datatools_cli("info", path))
    assert lines[-4:] == [
        ["label", "class", "train", "val"],
        ["0", "猫", "1", "0"],
        ["1", r"b\x1b[2J", "2", "1"],
        ["all", "3", "1"],
    ]
    size = sum(file.stat().st_size for file in path.glob("*/data.mdb"))
    assert ["stored", "as", "lmdb", f"({size / 1000:.1f}", "kB)"] in lines
    assert ["shape", "32x32x3,", "bgr"] in lines


@pytest.mark.parametrize(
    ("record_type", "channels"), [("raw", None), ("float", None), ("encoded", "bgr")]
)
def test_bare_lmdb_statistics_match_its_records(
    write_image_lmdb, make_photos, record_type, channels
):
    images = make_photos(5, 8, 12).astype(np.float32 if record_type == "float" else np.uint8)
    write_image_lmdb("db", images, [7, 2, 7, 7, 2], encoded=record_type == "encoded")
    metadata = json.loads(run_datatools_cli("info", "db", "--json").stdout)
    assert (metadata["records"], metadata["count"]) == (record_type, 5)
    assert (metadata["shape"], metadata["channels"]) == ([8, 12, 3], channels)
    assert [(row["label"], row["count"]) for row in metadata["labels"]] == [(2, 2), (7, 3)]
    assert metadata["mean"] == pytest.approx(images.mean((0, 1, 2)))
    assert metadata["std"] == pytest.approx(images.std((0, 1, 2)))
    assert ("order not recorded" in run_datatools_cli("info", "db/data.mdb").stdout) == (
        not channels
    )


def test_mixed_size_lmdb_reports_shape_range(write_image_lmdb, make_photos):
    images = [*make_photos(40, 120, 100), make_photos(1, 9, 8)[0], *make_photos(2, 200, 300)]
    write_image_lmdb("db", images, np.arange(43), encoded=True)
    assert [row["label"] for row in datatools.info("db")["labels"]] == list(range(43))
    assert "9x8x3 to 200x300x3, bgr" in run_datatools_cli("info", "db").stdout


def test_size_excludes_sparse_file_holes(write_image_lmdb, make_photos):
    os.truncate(write_image_lmdb("db", make_photos(2)) / "data.mdb", 1 << 32)
    assert datatools.info("db")["bytes"] < 1 << 20


def test_mean_file_reports_shape_mean_and_range():
    mean = np.arange(24, dtype=np.float32).reshape(3, 2, 4)
    Path("m.binaryproto").write_bytes(binaryproto.encode_mean(mean))
    metadata = datatools.info("m.binaryproto")
    assert (metadata["shape"], metadata["mean"], metadata["range"]) == (
        [2, 4, 3],
        [3.5, 11.5, 19.5],
        [0, 23],
    )
    assert metadata["channels"] is None
    assert "2x4x3, rgb" in run_datatools_cli("info", "m.binaryproto", "--channels", "rgb").stdout


def test_lmdb_and_mean_use_their_datasets_manifest(make_dataset, make_photos):
    path = make_dataset(train=(make_photos(2), [0, 1]))
    assert datatools.info(path / "mean.binaryproto")["channels"] == "bgr"
    assert ["1", "dog", "1"] in split_output_into_words(
        run_datatools_cli("info", path / "set_train_lmdb")
    )
    assert "stored as bgr, not rgb" in run_datatools_cli("info", path, "--channels", "rgb").stderr


@pytest.mark.parametrize(
    ("arguments", "forbidden_module"), [("audit --help", "numpy"), ("info set", "PIL")]
)
def test_fast_commands_skip_heavy_imports(make_dataset, make_photos, arguments, forbidden_module):
    make_dataset(train=(make_photos(1), 0))
    command = [sys.executable, "-X", "importtime", "-m", "datatools", *arguments.split()]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert "click" in log
    assert forbidden_module not in log


@pytest.mark.parametrize("flags", [[], ["--encoded"]], ids=["raw", "encoded"])
def test_commands_read_files_written_by_caffe(caffe, make_photos, flags):
    images = make_photos(3)[[0, 1, 2, 0]]
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"{index}.png")
    Path("list").write_text("".join(f"{index}.png 4\n" for index in range(4)))
    caffe("convert_imageset", *flags, "./", "list", "db")
    log = caffe("compute_image_mean", "db", "mean.binaryproto")
    expected_mean = [float(value) for value in re.findall(r"channel \[\d\]: ?(\S+)", log)]
    for path in ("db", "mean.binaryproto"):
        assert datatools.info(path)["mean"] == pytest.approx(expected_mean, abs=0.01)
    assert datatools.verify("db").ok
    assert [[record.path for record in group] for group in datatools.audit("db").duplicates] == [
        ["0.png", "3.png"]
    ]
    mean_image = np.asarray(datatools.show("mean.binaryproto", channels="bgr"))
    np.testing.assert_allclose(mean_image[::16, ::16], images.mean(axis=0), atol=0.501)
