from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datatools
from datatools.formats import binaryproto
from tests.support.data import run_datatools_cli

RED, GREEN, BLUE = (250, 0, 0), (0, 250, 0), (0, 0, 250)
THUMBNAIL_AREA = 96 * 96


def make_solid_images(*colors, side=8):
    return np.array([np.full((side, side, len(color)), color, np.uint8) for color in colors])


def find_pixels(image, color):
    """The rows and columns of the pixels of one colour."""
    return np.nonzero((np.asarray(image.convert("RGB")) == color).all(axis=2))


def count_pixels(image, color):
    return len(find_pixels(image, color)[0])


@pytest.mark.parametrize(("channels", "encoded"), [("rgb", False), ("bgr", False), ("bgr", True)])
def test_sheet_has_one_rgb_row_per_class(make_dataset, channels, encoded):
    images = make_solid_images(BLUE, RED, RED, GREEN, BLUE)[..., :: 1 if channels == "rgb" else -1]
    make_dataset(channels=channels, options={"encoded": encoded}, train=(images, [1, 0, 0, 0, 1]))
    assert run_datatools_cli("show", "set", "--per-class", 2, "--out", "a/s.png").exit_code == 0
    sheet = Image.open("a/s.png")
    assert [count_pixels(sheet, color) for color in (RED, GREEN, BLUE)] == [
        2 * THUMBNAIL_AREA,
        0,
        2 * THUMBNAIL_AREA,
    ]
    assert find_pixels(sheet, RED)[0].max() < find_pixels(sheet, BLUE)[0].min()


def test_split_defaults_to_train_and_is_validated(make_dataset):
    make_dataset(
        channels="rgb", test=(make_solid_images(BLUE), 0), train=(make_solid_images(RED), 0)
    )
    assert (
        count_pixels(datatools.show("set"), RED)
        == count_pixels(datatools.show("set", split="test"), BLUE)
        == THUMBNAIL_AREA
    )
    result = run_datatools_cli("show", "set", "--split", "val", "--out", "s.png")
    assert 'no "val" split, only test, train' in result.stderr


@pytest.mark.parametrize("arguments", ["db", "db --mean", "m.binaryproto", "set", "set --mean"])
def test_unknown_channel_order_requires_option(write_image_lmdb, make_dataset, arguments):
    datatools.mean(write_image_lmdb("db", make_solid_images(RED)), "m.binaryproto")
    make_dataset(channels=None, train=(make_solid_images(RED), 0))
    command = ["show", *arguments.split(), "--out", "s.png"]
    assert "--channels" in run_datatools_cli(*command).stderr
    assert not Path("s.png").exists()
    for channels, color in (("rgb", RED), ("bgr", BLUE)):
        run_datatools_cli(*command, "--channels", channels)
        assert count_pixels(Image.open("s.png"), color) >= THUMBNAIL_AREA


def test_encoded_images_need_no_channel_order(write_image_lmdb):
    images = [np.full((200, 400, 3), BLUE, np.uint8), make_solid_images([77])[0]]
    sheet = datatools.show(write_image_lmdb("db", images, encoded=True))
    assert (count_pixels(sheet, RED), count_pixels(sheet, (77, 77, 77)) // THUMBNAIL_AREA) == (
        96 * 48,
        1,
    )


def test_floats_share_value_range_and_two_channels_are_tiled(write_image_lmdb):
    images = make_solid_images([0, 10], [4, 4]).astype(np.float32) / 10 - 3
    rows, columns = find_pixels(datatools.show(write_image_lmdb("db", images)), (102, 102, 102))
    assert (np.ptp(rows[-48 * 96 :]) + 1, np.ptp(columns[-48 * 96 :]) + 1) == (48, 96)


def test_mean_is_rescaled_only_outside_uint8_scale(make_dataset):
    make_dataset(train=(np.array([[[[10], [100]]], [[[30], [140]]]], np.uint8), 0))
    assert np.asarray(datatools.show("set", mean=True))[0, ::256].tolist() == [20, 120]
    Path("m").write_bytes(binaryproto.encode_mean(np.array([[[-0.5, -0.3, 0.5]]], np.float32)))
    assert np.asarray(datatools.show("m"))[0, ::170].tolist() == [0, 51, 255]


def test_sheet_size_is_bounded_with_thousands_of_classes(write_image_lmdb, capsys):
    sheet = datatools.show(
        write_image_lmdb("db", make_solid_images(*[[9]] * 2100), np.arange(2100))
    )
    assert max(sheet.size) < 6000
    assert "1 for each of 2,000 of the 2,100 classes" in capsys.readouterr().err


def test_long_class_names_are_truncated(make_dataset):
    make_dataset(["line\nbreak" + "w" * 5000, "dog"], train=(make_solid_images([255]), 0))
    sheet = datatools.show("set")
    assert sheet.width < 450
    assert np.asarray(sheet)[50:140, 100:220].min() < 100


def test_missing_glyphs_are_reported(make_dataset, capsys):
    make_dataset(["cat", "\U000f0abc"], train=(make_solid_images([9], [9]), [0, 1]))
    datatools.show("set")
    assert "name one with --font" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [("--out set/dataset.json", "must end in .png"), ("--out s.png --font no", "no is not a font")],
)
def test_invalid_options_write_nothing(make_dataset, options, message):
    make_dataset(train=(make_solid_images(RED), 0))
    assert message in run_datatools_cli("show", "set", *options.split()).stderr
    assert datatools.verify("set").ok
