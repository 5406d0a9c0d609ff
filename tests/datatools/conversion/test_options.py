"""The options of `convert`."""

from pathlib import Path

import pytest

import datatools
from tests.support.data import run_datatools_cli, snapshot_directory
from tests.support.images import write_classes, write_list


@pytest.mark.parametrize(
    "arguments",
    [
        "out/set_images --folders --resize 4x4",
        "out/set_images --lmdb --resize 4x4",
        "list.txt --folders",
        "out/set_train_lmdb --gray",
        "out --npz --gray",
    ],
)
def test_force_never_replaces_source_files(arguments):
    formats = ["lmdb", "folders"]
    datatools.convert(write_classes("photos", cat=2), out="out", name="set", formats=formats)
    write_list("list.txt", "out/set_images/train/cat/00000000.png 0")
    before = snapshot_directory("out")
    result = run_datatools_cli("convert", *arguments.split(), "--out=out", "--name=set", "--force")
    assert "which the source needs" in result.stderr
    assert snapshot_directory("out") == before


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        ("photos --fit pad", 2, "--fit applies only with --resize"),
        ("photos --seed 0", 2, "--seed applies only with"),
        ("photos --npz --encoded", 2, "--encoded applies only to an LMDB"),
        ("photos --append --force", 2, "pass only one"),
        ("photos --resize 32by32", 2, "such as 32x32"),
        ("photos --resize 0x32", 2, "cannot be resized to 0x32"),
        ("photos --resize 99999x99999", 2, "16,777,216 pixels"),
        ("photos --split 0.1", 2, "such as val=0.1"),
        ("photos --split val=0.5,test=0.5", 2, "leave some for train"),
        ("photos --split val=nan", 2, "leave some for train"),
        ("photos --split dev=0.1", 2, "fractions for val and test"),
        ("photos photos", 2, "does not fit the form"),
        ("photos --root .", 1, "--root applies only to lists"),
        ("photos --channels rgb", 1, "--channels applies only to an LMDB"),
        ("photos --from .", 1, "--from does not apply"),
        ("mnist-sample --classes x", 1, "--classes does not apply"),
        ("mnist-sample --split test=0.1", 1, "has a test split already"),
        ("photos --split val=0.01", 1, "too few different images"),
        ("photos --append", 1, "holds no data set to append to"),
        ("dev=photos", 1, "name each at most once"),
    ],
)
def test_inapplicable_option_exits_with_error_message(arguments, exit_code, message):
    write_classes("photos", cat=2)
    result = run_datatools_cli("convert", *arguments.split())
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert message in result.stderr
    assert not Path("data").exists()
