"""Errors from building invalid nets."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.prototxt import make_conv, make_data_layer, make_layer
from datatools.formats.binaryproto import fill_blob
from tests.support.caffe_solvers import BODY, NET
from tests.support.prototxt import write_file
from tests.support.training import invoke_trainer
from trainer.caffe.proto.net_pb2 import Net


@pytest.mark.usefixtures("solver_project")
@pytest.mark.parametrize(
    ("net", "message"),
    [
        (NET + "layer { name: oops }", "net.prototxt line 9: "),
        (NET + 'layer { name: "open"', "net.prototxt line 9: "),
        (NET + 'layers { name: "old" }', "mixes `layer` with the older `layers`"),
        (
            NET + make_layer("Eltwise", "conv pool", "sum"),
            'layer "sum" (Eltwise): expected bottoms of one shape, but got (4, 4, 6, 6) and '
            "(4, 4, 3, 3)",
        ),
        (
            NET + make_layer("ReLU", "nowhere", "x"),
            'bottom="nowhere" is not a top of any earlier layer',
        ),
        (
            NET + make_layer("ReLU", "pool", "conv"),
            'top="conv" is already produced by an earlier layer',
        ),
        (
            NET + make_conv("pool", "big", 1, 5),
            "kernel_size=(5, 5) with pad=(0, 0) and dilation=(1, 1) gives an empty output for a "
            "bottom of shape (4, 4, 3, 3)",
        ),
        (NET + make_layer("ReLU", "pool pool", "x"), "expected 1 bottom, but got 2"),
        (
            NET.replace("num_output: 4 weight", "num_output: 3 weight"),
            "labels range from 0 to 3, but there are 3 outputs",
        ),
        (
            NET.replace("scale: 0.01", 'mean_file: "small.binaryproto"'),
            "has shape (3, 6, 6), but the images have shape (3, 8, 8)",
        ),
        (NET.replace("xavier", "glorot"), 'filler type="glorot" must be one of'),
        (NET.replace('"db"', '"elsewhere"'), "elsewhere is not an LMDB"),
        (make_data_layer("db", 4) + BODY, "no loss layer"),
        (
            NET + make_layer("Slice", "fc", "a b c"),
            "cannot slice axis=1 of shape (4, 4) into 3 tops: size 4 is not divisible by 3 and "
            "slice_point is not set",
        ),
        (
            NET + make_layer("Slice", "fc", "a b", "[slice_point: 4]"),
            "slice_point=[4] must be increasing, and between 1 and 3",
        ),
        (NET + make_layer("LRN", "pool", "lrn", "[local_size: 4]"), "local_size=4 must be odd"),
    ],
    ids=range(16),
)
def test_invalid_net_is_rejected_before_training(net, message):
    blob = Net().layer.add().blobs.add()
    fill_blob(blob, np.zeros((1, 3, 6, 6)))
    Path("small.binaryproto").write_bytes(blob.SerializeToString())
    write_file("net.prototxt", net)
    result = invoke_trainer("run", "solver.prototxt")
    assert result.exit_code == 1
    assert message in result.stderr
    assert not Path("runs").exists()
