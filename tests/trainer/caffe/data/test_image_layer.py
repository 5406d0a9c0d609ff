"""The Data and ImageData layers."""

from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

import datatools
from benchmarks.prototxt import make_data_layer, make_dense, make_layer
from datatools.formats import datum
from tests.support.data import write_lmdb
from tests.support.prototxt import assert_close, parse_log_values, run_trainer_caffe, write_file
from tests.support.training import invoke_trainer


def write_image_list():
    rng = np.random.default_rng(0)
    Path("images").mkdir()
    for n in range(5):
        Image.fromarray(rng.integers(0, 256, (9 + n, 14 - n, 3), np.uint8)).save(
            f"images/{n} a.png"
        )
    write_file("list.txt", "".join(f"{n} a.png {n % 4}\n" for n in range(5)))


def make_image_data_layer(settings, transform=""):
    source = f'[source: "list.txt" root_folder: "images/" batch_size: 2 {settings}]'
    return make_layer("ImageData", "", "data label", f"{source} transform_param {{ {transform} }}")


@pytest.mark.usefixtures("solver_project")
def test_damaged_image_error_names_the_file():
    keras.utils.save_img("good.png", np.zeros((8, 8, 3)))
    write_file("bad.png", "not an image")
    write_file("list.txt", "good.png 0\n" * 3000 + "bad.png 1\n")
    source = make_layer("ImageData", "", "data label", '[source: "list.txt" batch_size: 500]')
    write_file(
        "net.prototxt",
        source + make_dense("data", "fc", 2) + make_layer("SoftmaxWithLoss", "fc label", "loss"),
    )
    result = invoke_trainer(
        "run", write_file("solver.prototxt", 'net: "net.prototxt" lr_policy: "fixed" max_iter: 200')
    )
    assert result.stderr.endswith("bad.png is not an image that Pillow reads\n")


@pytest.mark.usefixtures("comparison_project")
@pytest.mark.parametrize(
    ("source", "tolerance"),
    [
        (make_data_layer("db", 5, 'mean_file: "mean.binaryproto" crop_size: 5 scale: 0.5'), 1e-5),
        (make_data_layer("db", 5, "mean_value: 1 mean_value: 20 mean_value: 300"), 1e-5),
        (make_data_layer("floats", 2), 1e-5),
        (make_data_layer("raw", 2, "crop_size: 4"), 1e-5),
        (make_data_layer("encoded", 2, "crop_size: 4 force_color: true"), 1e-5),
        (make_data_layer("encoded", 2, "crop_size: 4 force_gray: true"), 1.01 / 200),
        (make_image_data_layer("", "crop_size: 6 mean_value: 100"), 1e-5),
        (make_image_data_layer("new_height: 5 new_width: 16"), 1.01 / 200),
        (make_image_data_layer("is_color: false", "crop_size: 3"), 1.01 / 200),
    ],
    ids=range(9),
)
def test_data_layer_tops_match_caffe(caffe, source, tolerance):
    write_image_list()
    datatools.mean("db", "mean.binaryproto")
    caffe("convert_imageset", "images/", "list.txt", "raw")
    caffe("convert_imageset", "--encoded", "images/", "list.txt", "encoded")
    floats = datum.encode_batch(
        np.linspace(-1, 1, 36, dtype=np.float32).reshape(3, 2, 3, 2), np.arange(3)
    )
    write_lmdb("floats", [(b"%d" % n, value) for n, value in enumerate(floats)])
    Path("none.caffemodel").touch()
    arguments = [
        "test",
        "-model",
        write_file("data.prototxt", source),
        "-weights",
        "none.caffemodel",
        "-iterations",
        6,
    ]
    caffe_log, trainer_log = caffe("caffe", *arguments), run_trainer_caffe(*arguments)
    for pattern in (r"Batch \d, data", r"Batch \d, label", "label"):
        assert_close(
            parse_log_values(trainer_log, pattern), parse_log_values(caffe_log, pattern), tolerance
        )
