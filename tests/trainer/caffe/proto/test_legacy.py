"""Caffe's V1 syntax."""

from pathlib import Path

import pytest

from tests.support.caffe_solvers import assert_same_snapshot, write_initial_weights, write_solver
from tests.support.prototxt import parse_log_values, run_trainer_caffe, write_file
from trainer.caffe.proto.net_pb2 import Net


@pytest.mark.usefixtures("solver_project")
def test_v1_binary_net_with_four_axis_blobs_loads():
    old = Net(input=["data"], input_dim=[1, 2, 1, 1])
    fc = old.layers.add(
        name="fc",
        type="INNER_PRODUCT",
        bottom=["data"],
        top=["fc"],
        inner_product_param={"num_output": 3},
    )
    fc.blobs.add(num=1, channels=1, height=3, width=2, data=range(6))
    fc.blobs.add(num=1, channels=1, height=1, width=3, data=[7, 8, 9])
    Path("old.caffemodel").write_bytes(old.SerializeToString())
    log = run_trainer_caffe(
        "test", "-model", "old.caffemodel", "-weights", "old.caffemodel", "-iterations", 1
    )
    assert parse_log_values(log, "fc") == [7, 8, 9]


@pytest.mark.usefixtures("comparison_project")
def test_v1_syntax_trains_as_in_caffe(caffe):
    write_file("net.prototxt", """
        layers { name: "d" type: DATA top: "data" top: "label"
                 data_param { source: "db" backend: LMDB batch_size: 4 scale: 0.01 } }
        layers { name: "c" type: CONVOLUTION bottom: "data" top: "c" blobs_lr: 1 blobs_lr: 3
                 weight_decay: 5 weight_decay: 0
                 convolution_param { num_output: 2 kernel_size: 3
                                     weight_filler { type: "xavier" } } }
        layers { name: "r" type: RELU bottom: "c" top: "c" }
        layers { name: "f" type: INNER_PRODUCT bottom: "c" top: "f"
                 inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
        layers { name: "loss" type: SOFTMAX_LOSS bottom: "f" bottom: "label" }""")  # fmt: skip
    start, settings = write_initial_weights(caffe), 'base_lr: 0.05 lr_policy: "fixed" max_iter: 5'
    caffe("caffe", "train", "-solver", write_solver("caffe", settings), "-weights", start)
    run_trainer_caffe("train", "-solver", write_solver("trainer", settings), "-weights", start)
    assert_same_snapshot("trainer_iter_5", "caffe_iter_5")
