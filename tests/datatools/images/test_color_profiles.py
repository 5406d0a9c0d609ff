"""Conversion to sRGB, and the formats that carry profiles."""

import struct

import numpy as np
import pytest
from PIL import Image

import datatools
from datatools.caffe_tools.imageset import convert_imageset
from datatools.conversion import resolver
from datatools.conversion.resolver import resolve_dataset
from datatools.errors import DataError
from datatools.formats import datum
from datatools.storage.preprocessor import Preprocessor
from tests.support.data import read_lmdb_items, write_files
from tests.support.image_files import (
    DISPLAY_P3_HEIC,
    ROTATED_HEIC,
    SRGB_PROFILE,
    SWAPPED_PROFILE,
    build_png,
)
from tests.support.images import (
    convert_files,
    downgrade_manifest,
    encode_file,
    generate_noise,
    read_images,
)

RED = Image.new("RGB", (32, 32), "red")
BLUE_PNG = encode_file(RED, icc_profile=SWAPPED_PROFILE)


def assert_color(dataset, expected):
    np.testing.assert_allclose(read_images(dataset)[-1, 0, 0].astype(int), expected, atol=3)


@pytest.mark.parametrize("options", [{}, {"encoded": True}, {"encoded": True, "resize": (4, 4)}])
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_profile_is_applied(file_format, options):
    content = encode_file(RED, file_format, icc_profile=SWAPPED_PROFILE, lossless=True)
    assert_color(convert_files([content], **options), [0, 0, 255])


def test_multi_segment_jpeg_profile_is_applied():
    content = encode_file(RED, "JPEG", icc_profile=SWAPPED_PROFILE + bytes(150_000))
    assert_color(convert_files([content]), [0, 0, 255])


def test_an_rgb_profile_on_a_gray_jpeg_is_ignored():
    content = encode_file(Image.new("L", (8, 8), 77), "JPEG", icc_profile=SWAPPED_PROFILE)
    assert_color(convert_files([content]), [77] * 3)


def test_gray_is_the_luma_after_conversion():
    content = encode_file(RED, "JPEG", icc_profile=SWAPPED_PROFILE)
    assert_color(convert_files([content], gray=True), [0.114 * 255])


@pytest.mark.parametrize(
    ("image", "expected"),
    [(RED.quantize(), [0, 0, 255]), (Image.new("RGBA", (2, 2), (255, 0, 0, 51)), [204, 204, 255])],
)
def test_palettes_and_alpha_are_converted(image, expected):
    assert_color(convert_files([encode_file(image, icc_profile=SWAPPED_PROFILE)]), expected)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG"])
def test_a_linear_gray_profile_is_applied(file_format):
    header = SRGB_PROFILE[4:16] + b"GRAY" + SRGB_PROFILE[20:128]
    body = struct.pack(">I4sII", 1, b"kTRC", 144, 12) + b"curv" + bytes(8)
    profile = struct.pack(">I", 156) + header + body
    content = encode_file(Image.new("L", (8, 8), 128), file_format, icc_profile=profile)
    assert_color(convert_files([content], gray=True), [255 * (1.055 * 0.502 ** (1 / 2.4) - 0.055)])


@pytest.mark.parametrize(
    "content",
    [DISPLAY_P3_HEIC, build_png(np.array([[[234, 51, 35]]]) * 257, cICP=bytes([12, 13, 0, 1]))],
    ids=["nclx", "cICP"],
)
def test_display_p3_primaries_are_applied_without_a_profile(content):
    assert_color(convert_files([content]), [255, 0, 0])


def test_an_srgb_file_is_stored_unchanged():
    content = encode_file(generate_noise(0), "JPEG", icc_profile=SRGB_PROFILE)
    ((_, value),) = read_lmdb_items(convert_files([content], encoded=True).get_lmdb_path("train"))
    assert datum.parse_datum(value).data == content


def test_a_large_invalid_profile_is_ignored():
    content = encode_file(generate_noise(0), icc_profile=np.random.default_rng(0).bytes(1_300_000))
    np.testing.assert_array_equal(read_images(convert_files([content]))[0], generate_noise(0))


def test_heic_is_read_upright():
    (image,) = read_images(convert_files([ROTATED_HEIC])).astype(int)
    assert image.shape == (32, 16, 3)
    np.testing.assert_allclose(image[[0, -1], 0], [[255, 0, 0], [0, 0, 255]], atol=3)
    with pytest.raises(DataError, match="is truncated or damaged"):
        convert_files([ROTATED_HEIC[:600]], "damaged")


@pytest.mark.parametrize("encoded", [False, True])
def test_convert_imageset_ignores_profiles(encoded):
    write_files(".", {"a.png": BLUE_PNG, "list.txt": b"a.png 0\n"})
    convert_imageset("./", "list.txt", "db", encoded=encoded)
    assert datum.decode_datum(read_lmdb_items("db")[0][1])[0][:, 0, 0].tolist() == [
        0,
        0,
        255,
    ]  # BGR
    assert resolve_dataset("db").manifest.color_profile == "ignored"


@pytest.mark.parametrize("encoded", [False, True])
def test_a_format_1_set_keeps_ignoring_profiles(encoded):
    directory = convert_files([encode_file(generate_noise(0, 32, 32))], encoded=encoded).path
    downgrade_manifest(directory)
    assert_color(convert_files([BLUE_PNG], "more", out=directory, append=True), [255, 0, 0])
    smaller = datatools.convert(directory, resize=(8, 8), out="smaller")
    assert_color(smaller, [255, 0, 0])
    assert smaller.manifest.color_profile == "ignored"


@pytest.mark.parametrize("has_profile", [False, True])
def test_format_1_cache_is_reused_only_if_its_records_match(has_profile, monkeypatch):
    write_files("photos", {"class/0000.png": BLUE_PNG if has_profile else encode_file(RED)})
    directories = []
    open_cached = resolver._open_cached_dataset
    monkeypatch.setattr(
        resolver,
        "_open_cached_dataset",
        lambda *args: directories.append(args[0]) or open_cached(*args),
    )
    current = resolve_dataset("photos")
    previous = convert_files([encode_file(RED)], "plain", name="photos", out=directories[-1]).path
    manifest_path = previous / "dataset.json"
    manifest_path.write_text(manifest_path.read_text().replace('plain"', 'photos"'))
    downgrade_manifest(previous)
    assert resolve_dataset("photos").path == (current.path if has_profile else previous)
    assert_color(resolve_dataset(previous), [255, 0, 0])


def test_resolve_follows_a_models_preprocessing():
    write_files("photos", {"class/a.png": BLUE_PNG})
    dataset = resolve_dataset(
        "photos", preprocessor=Preprocessor("bgr", (4, 8), color_profile="ignored")
    )
    assert (dataset.manifest.shape, resolve_dataset("photos").manifest.shape) == (
        (4, 8, 3),
        (32, 32, 3),
    )
    assert_color(dataset, [255, 0, 0])
