"""Files with more than 8 bits for each sample."""

from functools import partial

import numpy as np
import pytest

import datatools
from datatools.conversion import assembler
from datatools.errors import DataError
from datatools.formats.caffe_pb2 import Datum
from datatools.images import decoding
from datatools.storage.preprocessor import Preprocessor
from datatools.utils import process_pool
from tests.support.data import write_lmdb
from tests.support.image_files import build_netpbm, build_png, build_tiff
from tests.support.images import (
    convert_files,
    downgrade_manifest,
    encode_file,
    generate_noise,
    read_images,
)

GRAY = generate_noise(0, 5, 7, channel_count=1).astype(np.uint16)
COLOR = generate_noise(0, 5, 7).astype(np.uint16)


def build_flat_png(value):
    return build_png(np.full((4, 4), value))


def read_first_values(dataset):
    return read_images(dataset)[:, 0, 0, 0].tolist()


@pytest.mark.parametrize("pixels", [GRAY, COLOR], ids=["gray", "color"])
@pytest.mark.parametrize(
    ("bit_depth", "build_file"),
    [
        (10, build_png),
        (12, build_png),
        (16, build_png),
        (12, build_tiff),
        (12, partial(build_tiff, order=">")),
        (14, partial(build_tiff, deflate=True)),
        (14, partial(build_tiff, deflate=True, order=">")),
        (12, partial(build_netpbm, maxval=65535)),
        (12, partial(build_netpbm, maxval=65535, plain=True)),
    ],
)
def test_undeclared_depth_is_measured_from_the_maximum(pixels, bit_depth, build_file):
    dataset = convert_files([build_file(pixels << (bit_depth - 8) | 1)], gray=pixels.ndim == 2)
    assert dataset.manifest.bit_depth == bit_depth
    np.testing.assert_array_equal(read_images(dataset)[0], np.atleast_3d(pixels))


@pytest.mark.parametrize(
    "build_file",
    [
        lambda dark: build_tiff(dark << 2, 10),
        lambda dark: build_tiff(dark << 4, 12),
        lambda dark: build_tiff(dark << 4, 12, order=">"),
        lambda dark: build_tiff(dark << 4, 12, deflate=True),
        lambda dark: build_tiff(4095 - (dark << 4), 12, white_is_zero=True),
        lambda dark: build_tiff(dark << 6, 14, order=">"),
        lambda dark: build_netpbm(dark << 2, 1023),
        lambda dark: build_netpbm(dark << 4, 4095, plain=True),
        lambda dark: build_png(dark << 8, sBIT=b"\x0c"),
        lambda dark: build_png(dark << 4 | 5, sBIT=b"\x0c"),
    ],
)
def test_a_dark_file_keeps_its_declared_depth(build_file):
    dark = GRAY // 32
    np.testing.assert_array_equal(read_images(convert_files([build_file(dark)]))[0, ..., 0], dark)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("deflate", [False, True])
def test_white_is_zero_tiff_is_inverted(order, deflate):
    content = build_tiff(GRAY * 257, order=order, deflate=deflate, white_is_zero=True)
    np.testing.assert_array_equal(read_images(convert_files([content]))[0, ..., 0], 255 - GRAY)


def test_a_planar_tiff_is_exact_or_refused():
    dataset = convert_files([build_tiff(COLOR << 4, planar=True)])
    np.testing.assert_array_equal(read_images(dataset)[0], COLOR)
    with pytest.raises(DataError, match=r"planar.*uses 12 of its 16 bits"):
        convert_files([build_tiff(COLOR << 4, planar=True, deflate=True)], force=True)


@pytest.mark.parametrize("color_count", [1, 3])
def test_alpha_does_not_count_as_the_largest_value(color_count):
    values = np.array([[[2048] * color_count + [65535], [0] * color_count + [0]]])
    assert read_images(convert_files([build_png(values)]))[0, 0, :, 0].tolist() == [128, 255]


def test_all_splits_and_workers_share_one_bit_depth(monkeypatch):
    monkeypatch.setattr(assembler, "compute_job_size", lambda *_: 1)
    monkeypatch.setattr(process_pool, "MIN_PARALLEL_SECONDS", 0)
    eight_bits = encode_file(np.full((4, 4), 77, np.uint8))
    convert_files([eight_bits] * 3 + [build_flat_png(160)] * 5, "first")
    convert_files([build_flat_png(4095)], "second")
    dataset = datatools.convert({"train": "first", "test": "second"}, out="both")
    assert read_first_values(dataset) == [77] * 3 + [10] * 5
    assert (dataset.manifest.bit_depth, read_images(dataset, "test").min()) == (12, 255)


def test_8_bit_files_are_read_once(monkeypatch):
    monkeypatch.delattr(decoding, "decode_samples")
    assert (
        convert_files(
            [encode_file(generate_noise(0)), encode_file(generate_noise(1), "JPEG")]
        ).manifest.bit_depth
        is None
    )


def test_bit_depth_option_overrides_and_saturates():
    contents = [build_flat_png(512), build_flat_png(5000), build_tiff(np.full((4, 4), 512), 12)]
    dataset = convert_files(contents, bit_depth=10)
    assert read_first_values(dataset) == [128, 255, 128]
    assert Preprocessor.from_manifest(dataset.manifest).preprocess_file(contents[2])[0].max() == 128
    with pytest.raises(DataError, match="--bit-depth applies only to original image files"):
        datatools.convert(dataset.path, bit_depth=12, out="again")
    with pytest.raises(DataError, match="from 1 to 16, not 17"):
        datatools.convert("photos", bit_depth=17)


def test_append_keeps_the_depth_and_refuses_larger_values():
    target = {"out": convert_files([encode_file(generate_noise(0, 4, 4))]).path, "append": True}
    assert convert_files([build_flat_png(4095)], "first", **target).manifest.bit_depth == 12
    assert read_first_values(convert_files([build_flat_png(160)], "second", **target))[-1] == 10
    with pytest.raises(DataError, match=r"0000\.png has values up to 4,096.*--bit-depth 13"):
        convert_files([build_flat_png(4096)], "third", **target)


def test_inference_saturates_a_few_samples_and_refuses_another_range():
    values = np.full((20, 20), 160)
    values[0, 0] = 5000
    preprocessor = Preprocessor("gray", bit_depth=12)
    assert preprocessor.preprocess_file(build_png(values))[0][0, :2, 0].tolist() == [255, 10]
    with pytest.raises(DataError, match="has values up to 40,000"):
        preprocessor.preprocess_file(build_flat_png(40_000))


def test_a_format_1_set_keeps_the_high_byte():
    directory = convert_files([build_flat_png(65535)]).path
    downgrade_manifest(directory)
    contents = [build_flat_png(4095), build_tiff(np.full((4, 4), 2048), 12)]
    dataset = convert_files(contents, "more", out=directory, append=True)
    assert (read_first_values(dataset), dataset.manifest.bit_depth) == ([255, 15, 8], 16)


def test_encoded_records_are_measured_like_files():
    write_lmdb("db", [(b"a", Datum(data=build_flat_png(2048), encoded=True).SerializeToString())])
    assert read_first_values(datatools.convert("db", encoded=True)) == [128]
