"""`datatools caffe`, with real Caffe as the oracle where it is right."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datatools
from datatools.formats import binaryproto, datum
from tests.support.data import (
    build_cifar10_files,
    build_mnist_files,
    read_lmdb_items,
    run_datatools_cli,
    write_files,
)
from tests.support.images import (
    build_exif,
    encode_file,
    generate_noise,
    read_images,
    write_images,
    write_list,
)

MNIST_FILENAMES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte")


def run_datatools_tool(*arguments):
    result = run_datatools_cli("caffe", *arguments)
    assert result.exit_code == 0, result.stderr
    return result.stderr


def write_lossless_images(gap):
    files = {
        "rgb.png": encode_file(generate_noise(0, 16, 16)),
        "my gray.png": encode_file(generate_noise(1, 9, 16, 1)),
        "alpha.png": encode_file(generate_noise(2, 16, 16, 4)),
        "palette.png": encode_file(Image.fromarray(generate_noise(3, 16, 16)).quantize(16)),
        "sub/猫.bmp": encode_file(generate_noise(4, 16, 16), "BMP"),
        "a.ppm": encode_file(generate_noise(5, 16, 16), "PPM"),
        "a.tiff": encode_file(generate_noise(6, 16, 16), "TIFF"),
    }
    write_files("images", files)
    write_list(
        "list",
        "".join(f"{name} {n - 1}\r\n" + (gap if n == 2 else "") for n, name in enumerate(files)),
    )


@pytest.mark.parametrize("flags", ["", "--gray", "-encoded", "--gray=true --nogray -backend lmdb"])
def test_imageset_records_equal_caffes(caffe, flags):
    write_lossless_images(
        gap="" if "encoded" in flags else "\n"
    )  # with --encoded, a gap crashes Caffe
    caffe("convert_imageset", "images/", *flags.split(), "list", "expected")
    run_datatools_tool("convert_imageset", "images/", *flags.split(), "list", "actual")
    # OpenCV 4.2 swaps red and blue when it reads BMP, PPM or TIFF as gray.
    comparable_count = 4 if flags == "--gray" else 7
    assert len(read_lmdb_items("actual")) == 7
    assert (
        read_lmdb_items("actual")[:comparable_count]
        == read_lmdb_items("expected")[:comparable_count]
    )


def test_sixteen_bits_equal_caffes(caffe):
    write_files(
        ".", {"a.png": encode_file(generate_noise(0, channel_count=1).astype(np.uint16) * 255)}
    )
    caffe("convert_imageset", "./", write_list("list", "a.png 0"), "expected")
    run_datatools_tool("convert_imageset", "./", "list", "actual")
    assert read_lmdb_items("actual") == read_lmdb_items("expected")


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--gray",
        "--encoded",
        "--encode_type=png",
        "--encode_type=jpg",
        "--encoded --shuffle --resize_height=8 --resize_width=6",
    ],
)
def test_databases_are_interchangeable_with_caffes(caffe, flags):
    write_images("images", "a.png b.png c.png")
    write_list("list", "a.png 0\nb.png 1\nc.png 1")
    caffe("convert_imageset", *flags.split(), "images/", "list", "expected")
    run_datatools_tool("convert_imageset", *flags.split(), "images/", "list", "actual")
    # Caffe's JPEG library stretches colours to full size in another way than ours.
    tolerance = 40 if "jpg" in flags else 0
    for db in ("expected", "actual"):
        expected_log = caffe("compute_image_mean", db, "expected mean")
        actual_log = run_datatools_tool("compute_image_mean", db, "actual mean")
        expected = binaryproto.read_mean(Path("expected mean"))
        np.testing.assert_allclose(
            binaryproto.read_mean(Path("actual mean")), expected, atol=tolerance
        )
        means = (
            re.findall(r"mean_value channel \[\d\]: ?(\S+)", text)
            for text in (expected_log, actual_log)
        )
        np.testing.assert_allclose(*(np.array(m, float) for m in means), atol=tolerance / 40 + 1e-2)
        stored = binaryproto.read_mean(datatools.convert(db).path / "mean.binaryproto")
        np.testing.assert_allclose(stored, expected, atol=tolerance)


@pytest.mark.parametrize("encoded", [False, True])
def test_convert_gives_caffes_records(caffe, encoded):
    write_images(".", "a.png b.png")
    write_list("list.txt", "a.png 1\nb.png 0")
    caffe("convert_imageset", f"--encoded={encoded}", "./", "list.txt", "expected")
    dataset = datatools.convert("list.txt", encoded=encoded)
    assert read_lmdb_items(dataset.get_lmdb_path("train")) == read_lmdb_items("expected")
    caffe_dataset = datatools.convert("expected", channels="bgr")
    np.testing.assert_array_equal(
        read_images(caffe_dataset), [generate_noise(0), generate_noise(1)]
    )


def test_mnist_and_cifar_equal_caffes(caffe):
    write_files(".", build_mnist_files()[0] | build_cifar10_files(per_file=10_000))
    for directory, run in (("expected", caffe), ("actual", run_datatools_tool)):
        Path(directory).mkdir()
        run("convert_mnist_data", *MNIST_FILENAMES, f"{directory}/mnist", "--backend=lmdb")
        run("convert_cifar_data", ".", directory, "lmdb")
    for name in ("mnist", "cifar10_train_lmdb", "cifar10_test_lmdb"):
        assert read_lmdb_items(f"actual/{name}") == read_lmdb_items(f"expected/{name}")


def test_imageset_applies_orientation_and_accepts_tabs():
    write_files(
        "images", {"a.jpg": encode_file(generate_noise(0, 2, 4), "JPEG", exif=build_exif(6))}
    )
    run_datatools_tool(
        "convert_imageset", "--encoded", "--gray", "images", write_list("list", "a.jpg\t7 "), "db"
    )
    ((key, value),) = read_lmdb_items("db")
    pixels, label = datum.decode_datum(value)
    assert (key, pixels.shape, label) == (b"00000000_a.jpg", (1, 4, 2), 7)


def test_shuffle_is_deterministic():
    names = [f"{n}.png" for n in range(9)]
    write_images(".", names)
    write_list("list", "".join(f"{name} {name[0]}\n" for name in names))
    for db in ("one", "two"):
        run_datatools_tool("convert_imageset", "--shuffle", "", "list", db)
    actual = [
        (key[9:].decode(), f"{datum.decode_datum(v)[1]}.png") for key, v in read_lmdb_items("one")
    ]
    assert actual != sorted(actual) == list(zip(names, names, strict=True))
    assert read_lmdb_items("one") == read_lmdb_items("two")


@pytest.mark.parametrize(
    ("text", "arguments", "exit_code", "message"),
    [
        ("a.png 0\na.png 2.7", "", 1, 'list line 2: label "2.7" is not an integer'),
        ("a.png 0\nb.png 1", "", 1, "list line 2: ./b.png does not exist"),
        ("a.png 0\na.png", "", 1, "list line 2 has no label"),
        ("", "", 1, "list is empty"),
        ("a.png 0\nwide.png 0", "--check_size", 1, "wide.png is 4x16x3, but ./a.png is 8x8x3"),
        ("a.png 0", "--resize_width=4", 1, "act only together"),
        ("a.png 0", "--backend=leveldb", 1, "not supported; use lmdb"),
        ("a.png 0", "--encode_type=gif", 1, "must be png or jpg"),
        ("a.png 0", "--resize_width=wide", 2, "not a valid integer"),
        ("a.png 0", "--grey", 2, "there is no flag --grey"),
        ("a.png 0", "extra", 2, "expected ROOT/ LIST DB"),
    ],
)
def test_invalid_input_exits_without_writing_a_database(text, arguments, exit_code, message):
    write_files(
        ".",
        {
            "a.png": encode_file(generate_noise(0)),
            "wide.png": encode_file(generate_noise(0, 4, 16)),
        },
    )
    write_list("list", text)
    result = run_datatools_cli("caffe", "convert_imageset", "./", "list", "db", *arguments.split())
    assert result.exit_code == exit_code
    assert message in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["a.png", "list", "wide.png"]


def test_short_files_and_an_existing_database_are_errors():
    write_files(".", build_mnist_files()[0] | build_cifar10_files())
    assert (
        "it has 4 records"
        in run_datatools_cli("caffe", "convert_cifar_data", ".", ".", "lmdb").stderr
    )
    assert not list(Path().glob("*lmdb"))
    run_datatools_tool("convert_mnist_data", *MNIST_FILENAMES, "db")
    assert (
        "db exists"
        in run_datatools_cli("caffe", "convert_mnist_data", *MNIST_FILENAMES, "db").stderr
    )
    assert "is a database" in run_datatools_cli("caffe", "compute_image_mean", "db", "db").stderr
    assert len(read_lmdb_items("db")) == 30


def test_help_shows_the_flags():
    assert "--resize_width=0" in run_datatools_cli("caffe", "convert_imageset", "--help").stdout
