"""A manifest describes every step from an original image to its records."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools.caffe_tools.imageset import convert_imageset
from datatools.conversion.resolver import resolve_dataset
from datatools.core.manifest import FITS
from datatools.errors import DataError
from datatools.sources.lmdb import infer_lmdb_preprocessor
from datatools.storage.preprocessor import Preprocessor
from tests.support.data import run_datatools_cli, write_files
from tests.support.images import (
    convert_files,
    encode_file,
    generate_noise,
    read_images,
)

# Red and green are a pixel's coordinates, so any difference in geometry changes the values.
ROWS, COLUMNS = np.mgrid[0:256:4, 0:256]
WIDE_PNG = encode_file(np.dstack([ROWS, COLUMNS, ROWS * 0]).astype(np.uint8))


def assert_manifest_reproduces_record(dataset, split="train"):
    preprocessor = Preprocessor.from_metadata(dataset.manifest.to_json())
    record = read_images(dataset, split)[-1].astype(int)
    assert np.abs(preprocessor.preprocess_file(WIDE_PNG)[0] - record).mean() < 2


def convert_squashed(**options):
    return convert_files([WIDE_PNG], resize=(32, 32), fit="squash", **options)


@pytest.mark.parametrize(("first_fit", "second_fit"), list(itertools.product(FITS, repeat=2)))
@pytest.mark.parametrize("size", [(16, 16), (12, 24)])
def test_two_resizes_compose(first_fit, second_fit, size):
    first = convert_files([WIDE_PNG], resize=(32, 32), fit=first_fit)
    second = datatools.convert(first.path, resize=size, fit=second_fit, out="second")
    assert_manifest_reproduces_record(second)
    if size == (16, 16):
        assert (second.manifest.fit, second.manifest.earlier_resizes) == (first_fit, ())


@pytest.mark.parametrize("options", [{}, {"resize": (8, 8)}, {"resize": (8, 16), "gray": True}])
@pytest.mark.parametrize(
    "entry",
    [
        "",
        "photos_train_lmdb",
        "photos_train_lmdb/data.mdb",
        "photos_images",
        "photos_images/train",
        "photos_images/train.txt",
    ],
)
def test_every_copy_of_a_dataset_keeps_its_fit(entry, options):
    source = convert_squashed(formats=["lmdb", "folders"]).path / entry
    assert_manifest_reproduces_record(datatools.convert(source, out="copy", **options))
    if not options:
        assert_manifest_reproduces_record(resolve_dataset(source))


def test_appended_images_get_all_resize_steps():
    first = convert_files([encode_file(generate_noise(0, 8, 24))], resize=(32, 32), fit="squash")
    second = datatools.convert(first.path, resize=(8, 16), out="second")
    extended = convert_files([WIDE_PNG], "more", out="second", append=True)
    assert extended.manifest.earlier_resizes == second.manifest.earlier_resizes
    assert_manifest_reproduces_record(extended)
    assert "by crop after squash to 32x32" in run_datatools_cli("info", "second").stdout


def test_image_files_inherit_fit_of_other_split():
    lmdb_path = convert_squashed().get_lmdb_path("train")
    write_files("new", {"class/a.png": WIDE_PNG})
    dataset = datatools.convert({"train": lmdb_path, "test": "new"}, resize=(8, 8), out="both")
    assert dataset.manifest.fit == "squash"
    assert_manifest_reproduces_record(dataset, "test")


def test_sources_with_different_fits_are_rejected():
    squashed = convert_squashed().get_lmdb_path("train")
    cropped = datatools.convert("photos", resize=(32, 32), out="cropped").get_lmdb_path("train")
    with pytest.raises(DataError, match=r"by crop to 32x32, but .* by squash to 32x32"):
        datatools.convert({"train": squashed, "test": cropped}, out="both")
    with pytest.raises(DataError, match="by squash to 32x32, but the data set by crop"):
        datatools.convert(squashed, out="cropped", append=True)


def test_different_fit_does_not_overwrite_dataset():
    convert_files([encode_file(generate_noise(0))], resize=(4, 4))
    with pytest.raises(DataError, match="differs in its fit"):
        datatools.convert("photos", resize=(4, 4), fit="squash")


@pytest.mark.parametrize("encode_type", ["", "png"])
def test_convert_imageset_keys_imply_squash(encode_type):
    write_files(".", {"a.png": WIDE_PNG, "list.txt": b"a.png 0\n"})
    convert_imageset(
        "./", "list.txt", "db", resize_height=16, resize_width=16, encode_type=encode_type
    )
    preprocessor = infer_lmdb_preprocessor(Path("db"))
    assert (preprocessor.size, preprocessor.fit) == ((16, 16), "squash")
    assert resolve_dataset("db").manifest.fit == "squash"
    assert_manifest_reproduces_record(datatools.convert("db", resize=(8, 8), channels="bgr"))


def test_mixed_record_sizes_imply_no_resize():
    write_files(
        ".",
        {"a.png": encode_file(generate_noise(0)), "b.png": WIDE_PNG, "list": b"a.png 0\nb.png 0\n"},
    )
    convert_imageset("./", "list", "db")
    assert_manifest_reproduces_record(datatools.convert("db", resize=(8, 8), channels="bgr"))
