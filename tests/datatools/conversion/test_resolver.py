"""Resolving the value of `--data`."""

from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools.conversion.resolver import resolve_dataset
from datatools.errors import DataError
from tests.support.data import snapshot_directory, write_files
from tests.support.images import (
    encode_file,
    generate_noise,
    read_images,
    write_classes,
    write_records,
)


def test_missing_catalog_dataset_is_converted_once(capsys):
    assert (
        resolve_dataset("mnist-sample")
        == resolve_dataset("mnist-sample")
        == resolve_dataset("data/mnist-sample")
    )
    assert capsys.readouterr().err.count("converting") == 1


def test_catalog_name_never_resolves_to_other_data():
    datatools.convert("mnist-sample", name="mnist")
    with pytest.raises(DataError, match="made from mnist-sample, not from mnist"):
        resolve_dataset("mnist")


def test_name_is_resolved_in_data_root():
    datatools.convert("mnist-sample", name="digits")
    assert resolve_dataset("digits").path == Path("data/digits")
    with pytest.raises(DataError, match='"letters" is neither a directory nor one of mnist'):
        resolve_dataset("letters")


@pytest.mark.parametrize("options", [{"resize": (14, 14)}, {"split": {"val": 0.1}}])
def test_modified_catalog_dataset_is_rejected(options):
    datatools.convert("mnist-sample", **options)
    with pytest.raises(DataError, match=r"made from mnist-sample --\w+.*, not from mnist-sample"):
        resolve_dataset("mnist-sample")


def test_appended_or_same_named_dataset_is_rejected():
    datatools.convert("mnist-sample")
    write_classes("mnist", cat=1)
    datatools.convert("./mnist", name="mnist-sample", append=True, resize=(28, 28))
    datatools.convert("./mnist")
    for name in ("mnist-sample", "mnist"):
        with pytest.raises(DataError, match=f"not from {name}"):
            resolve_dataset(name)


@pytest.mark.parametrize("spec", ["one", "one/data.mdb", "test=two,train=one"])
def test_lmdbs_are_read_in_place(monkeypatch, spec):
    write_records("one", [generate_noise(0), generate_noise(1)])
    write_records("two", [generate_noise(2)])
    before = snapshot_directory(".")
    dataset = resolve_dataset(spec)
    assert snapshot_directory(".") == before
    monkeypatch.chdir("two")
    reopened = resolve_dataset(dataset.location)
    assert reopened.manifest.splits == dataset.manifest.splits
    assert (reopened.manifest.channels, reopened.manifest.classes) == (None, ("0", "1"))
    np.testing.assert_array_equal(read_images(dataset), [generate_noise(0), generate_noise(1)])
    np.testing.assert_allclose(reopened.read_mean_image(), read_images(dataset).mean(0))


def test_lmdb_of_dataset_keeps_channel_order_and_classes():
    dataset = resolve_dataset(
        datatools.convert(write_classes("photos", cat=1)).get_lmdb_path("train")
    )
    assert dataset.manifest.classes == ("cat",)
    np.testing.assert_array_equal(read_images(dataset)[0], generate_noise(0))


def test_images_are_converted_again_only_after_a_change(capsys):
    other = datatools.convert(write_classes("elsewhere/photos", 9, emu=1))
    write_classes("photos", cat=2)
    first = resolve_dataset("photos")
    assert resolve_dataset("photos") == first
    assert capsys.readouterr().err.count("converting") == 1
    write_classes("photos", 5, dog=1)
    datasets = [
        resolve_dataset("photos"),
        resolve_dataset(first.location),
        resolve_dataset(other.location),
    ]
    assert [len(dataset.records("train")) for dataset in datasets] == [3, 2, 1]


def test_mixed_image_sizes_error_suggests_convert():
    write_files(
        write_classes("photos", cat=1), {"cat/big.png": encode_file(generate_noise(0, 9, 9))}
    )
    with pytest.raises(DataError, match=r"(?s)--resize.*datatools convert"):
        resolve_dataset("train=photos")


def test_dashes_in_path_do_not_add_convert_hint():
    Path("photos -- old").mkdir()
    with pytest.raises(DataError, match=r"has no class directories.*labels\.$"):
        resolve_dataset("photos -- old")


def test_option_name_in_path_does_not_add_convert_hint():
    Path("photos --resize old").mkdir()
    with pytest.raises(DataError, match=r"has no class directories.*labels\.$"):
        resolve_dataset("photos --resize old")
