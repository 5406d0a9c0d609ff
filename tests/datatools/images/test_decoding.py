"""From an image file to a record's pixels."""

import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import datatools
from datatools.errors import DataError
from datatools.formats import binaryproto, datum
from datatools.images import decoding, file_io
from tests.support.data import read_lmdb_items, run_datatools_cli, write_files
from tests.support.images import build_exif, encode_file, generate_noise, read_images, write_images

parametrize_encoded = pytest.mark.parametrize("encoded", [False, True], ids=["raw", "encoded"])


def convert_file(content, **options):
    return datatools.convert(write_files("photos", {"cat/a.jpg": content}), force=True, **options)


def convert_and_read_image(content, **options):
    return read_images(convert_file(content, **options))[0]


@parametrize_encoded
def test_red_is_stored_as_bgr_and_read_as_rgb(encoded):
    dataset = convert_file(encode_file(Image.new("RGB", (2, 2), "red")), encoded=encoded)
    ((key, value),) = read_lmdb_items(dataset.get_lmdb_path("train"))
    assert (key, datum.parse_datum(value).encoded) == (b"00000000_cat/a.jpg", encoded)
    assert datum.decode_datum(value)[0][:, 0, 0].tolist() == [0, 0, 255]
    assert (dataset.manifest.channels, dataset.manifest.mean) == ("bgr", (0, 0, 255))
    assert binaryproto.read_mean(dataset.path / "mean.binaryproto")[:, 0, 0].tolist() == [0, 0, 255]
    assert read_images(dataset)[0, 0, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize(
    "file_format", ["PNG", "BMP", "TIFF", "PPM", "TGA", "PCX", "WEBP", "JPEG2000"]
)
def test_format_is_detected_from_content(file_format):
    np.testing.assert_array_equal(
        convert_and_read_image(encode_file(generate_noise(0), file_format, lossless=True)),
        generate_noise(0),
    )


@parametrize_encoded
def test_exif_orientation_is_applied(encoded):
    content = encode_file(generate_noise(0, 2, 4), "JPEG", exif=build_exif(6))
    assert convert_file(content, encoded=encoded).manifest.shape == (4, 2, 3)
    assert read_images(datatools.open_dataset("data/photos")).shape == (1, 4, 2, 3)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_agrees_with_pillow(file_format, orientation):
    Path("file").write_bytes(
        encode_file(generate_noise(0, 8, 16), file_format, exif=build_exif(orientation))
    )
    with Image.open("file") as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_allclose(
        decoding.decode_image(file_io.read_file("file")).pixels, expected, atol=1
    )


def build_palette_file(**settings):
    image = Image.new("P", (2, 2), 1)
    image.putpalette([0, 0, 0, 10, 200, 30])
    return encode_file(image, **settings)


@parametrize_encoded
@pytest.mark.parametrize(
    ("content", "expected_color"),
    [
        (encode_file(np.full((2, 2), 32896, np.uint16)), [128] * 3),
        (encode_file(np.full((2, 2), 32896, np.uint16), "PPM"), [128] * 3),
        (encode_file(np.full((2, 2), 32896, np.uint16), "TIFF"), [128] * 3),
        (encode_file(np.full((2, 2), 0.2, np.float32), "TIFF"), [51] * 3),
        (encode_file(Image.new("CMYK", (2, 2), (255, 0, 0, 0)), "JPEG"), [0, 255, 255]),
        (encode_file(Image.new("RGBA", (2, 2), (255, 0, 0, 0))), [255] * 3),
        (encode_file(Image.new("RGBA", (2, 2), (255, 0, 0, 51))), [255, 204, 204]),
        (encode_file(Image.new("LA", (2, 2), (0, 0))), [255] * 3),
        (build_palette_file(), [10, 200, 30]),
        (build_palette_file(file_format="GIF"), [10, 200, 30]),
        (build_palette_file(transparency=1), [255] * 3),
        (encode_file(Image.new("1", (2, 2), 1)), [255] * 3),
        (encode_file(Image.new("L", (2, 2), 77), "JPEG"), [77] * 3),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_every_mode_converts_to_8_bit_rgb(content, expected_color, encoded):
    assert convert_and_read_image(content, encoded=encoded)[0, 0].tolist() == expected_color


JPEG = encode_file(generate_noise(0, 64, 64), "JPEG")


def build_png_with_declared_size(side):
    content, header = (
        encode_file(generate_noise(0)),
        b"IHDR" + struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0),
    )
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def build_jpeg_with_declared_size(side):
    start = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:start] + struct.pack(">2H", side, side) + JPEG[start + 4 :]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (JPEG[: len(JPEG) // 2], "is truncated or damaged"),
        (JPEG[: len(JPEG) // 2] + b"\xff\xd9", "is truncated or damaged"),
        (encode_file(generate_noise(0))[:100], "is truncated or damaged"),
        (b"", "is empty"),
        (b"<html>Not found</html>", "is not an image"),
        (encode_file(generate_noise(0), "EPS"), "is a PostScript program"),
        (encode_file(np.full((2, 2), 7, np.float32), "TIFF"), "has 32-bit values"),
        (build_png_with_declared_size(13_000), "is over the limit of 160,000,000 pixels"),
        (build_png_with_declared_size(100_000), "is over the limit of 160,000,000 pixels"),
        (build_jpeg_with_declared_size(60_000), "is over the limit of 160,000,000 pixels"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
@pytest.mark.filterwarnings("ignore:Image size")
def test_a_bad_image_is_named_and_skipped_only_on_request(content, message):
    write_files(write_images("photos", "cat/a.png cat/c.png"), {"cat/b.jpg": content})
    strict_result = run_datatools_cli("convert", "photos")
    assert strict_result.exit_code == 1
    assert f"photos/cat/b.jpg {message}" in strict_result.stderr
    assert not Path("data").exists()
    skipping_result = run_datatools_cli("convert", "photos", "--skip-bad")
    assert skipping_result.stdout == "data/photos: 2 train, 1 skipped\n"
    assert f"skipped: photos/cat/b.jpg {message}" in skipping_result.stderr


def test_stray_bytes_in_a_jpeg_are_not_damage():
    start = JPEG.index(b"\xff\xdb")
    np.testing.assert_allclose(
        convert_and_read_image(JPEG[:start] + b"\0\1" + JPEG[start:]),
        convert_and_read_image(JPEG),
        atol=1,
    )


def test_named_pipe_is_rejected_without_blocking():
    os.mkfifo(write_images("photos", "cat/a.png") / "cat/pipe")
    with pytest.raises(DataError, match="pipe is not a file"):
        datatools.convert("photos")


def test_mixed_sizes_name_both_files():
    write_files(
        "photos",
        {
            "cat/a.png": encode_file(generate_noise(0)),
            "dog/b.png": encode_file(generate_noise(0, 8, 9)),
        },
    )
    with pytest.raises(DataError, match=r"b\.png is 8x9x3, but .*a\.png is 8x8x3\. Pass --resize"):
        datatools.convert("photos", skip_bad=True)


def test_reduced_jpeg_decode_matches_full_decode():
    scene = Image.fromarray(generate_noise(0, 6, 8)).resize((800, 600), Image.Resampling.BICUBIC)
    content = encode_file(scene, "JPEG", exif=build_exif(6), quality=95)
    assert decoding.decode_image(content, target_size=(32, 24)).pixels.shape == (100, 75, 3)
    expected = ImageOps.fit(scene.rotate(-90, expand=True), (24, 32))
    assert (
        np.abs(convert_and_read_image(content, resize=(32, 24)) - np.asarray(expected, int)).mean()
        < 2
    )


def test_encoded_stores_unchanged_files_verbatim_and_mean_matches_resized_ones():
    ((_, value),) = read_lmdb_items(convert_file(JPEG, encoded=True).get_lmdb_path("train"))
    assert datum.parse_datum(value).data == JPEG
    resized = convert_file(JPEG, encoded=True, resize=(16, 16))
    np.testing.assert_array_equal(resized.read_mean_image(), read_images(resized)[0])


@given(st.sampled_from(["JPEG", "PNG", "GIF", "BMP", "WEBP"]), st.data())
def test_corrupt_file_raises_only_data_error(file_format, data):
    content = bytearray(encode_file(generate_noise(0), file_format))
    content[data.draw(st.integers(24, len(content) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert decoding.decode_image(bytes(content)).pixels.dtype == np.uint8
    except DataError as error:
        assert str(error).startswith(("the image is ", "the file is "))
