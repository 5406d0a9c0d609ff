"""`predict` with fully convolutional nets and detectors, and its `.npz` file."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trainer
from benchmarks.prototxt import make_layer
from tests.support.prototxt import assert_close, write_file
from tests.support.training import invoke_trainer
from trainer.caffe.proto import weights
from trainer.caffe.proto.net_pb2 import Net

# The declared size is too small for the kernel, which adds each pair of adjacent pixels.
NET = 'input: "data" input_dim: [1, 1, 1, 1]' + make_layer(
    "Convolution", "data", "sum", "[num_output: 1 kernel_h: 1 kernel_w: 2 bias_term: false]"
)
IMAGES = [np.arange(6, dtype=np.uint8).reshape(2, 3), np.arange(20, dtype=np.uint8).reshape(4, 5)]
SUMS = [(x[:, 1:] + x[:, :-1])[None] for x in IMAGES]
OPTIONS = {"weights": "net.caffemodel", "scale": 1}


@pytest.fixture(autouse=True)
def net_files():
    write_file("net.prototxt", NET)
    blobs = {"sum": [np.ones((1, 1, 1, 2))]}
    weights.write_model(Path("net.caffemodel"), Net(layer=[{"name": "sum"}]), blobs)
    for index, image in enumerate(IMAGES):
        Image.fromarray(image).save(f"{index}.png")


def test_each_image_runs_at_its_own_size_unless_resized():
    for prediction, expected in zip(
        trainer.predict("net.prototxt", IMAGES, **OPTIONS), SUMS, strict=True
    ):
        assert_close(prediction.outputs["sum"], expected)
    resized = trainer.predict("net.prototxt", IMAGES, resize=(4, 5), **OPTIONS)
    assert resized[0].outputs["sum"].shape == (1, 4, 4)
    assert_close(resized[1].outputs["sum"], SUMS[1])


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["0.png", "0.png"], {"sum": [SUMS[0]] * 2}),
        (["0.png", "1.png"], {"sum/0": SUMS[0], "sum/1": SUMS[1]}),
    ],
)
def test_npz_file_holds_paths_and_outputs(paths, expected):
    flags = ["--weights=net.caffemodel", "--scale=1", "--out=out.npz"]
    result = invoke_trainer("predict", "net.prototxt", *paths, *flags)
    assert result.exit_code == 0, result.stderr
    with np.load("out.npz") as archive:
        np.testing.assert_equal(dict(archive), {"paths": paths, **expected})


def test_detector_gives_one_row_for_each_detection():
    text = NET.replace("[1, 1, 1, 1]", "[1, 1, 4, 2]") + "".join(
        [
            make_layer("Pooling", "sum", "score", "[global_pooling: true]"),
            make_layer("PriorBox", "score data", "priors", "prior_box_param { min_size: 2 }"),
            make_layer(
                "DetectionOutput",
                "sum score priors",
                "out",
                "detection_output_param { num_classes: 1 background_label_id: -1 }",
            ),
        ]
    )
    image = np.ones((4, 2), np.uint8)
    (prediction,) = trainer.predict(write_file("net.prototxt", text), [image], **OPTIONS)
    assert_close(prediction.outputs["out"], [[[0, 0, 2, 0.2, 0.45, 1.2, 0.95]]])
