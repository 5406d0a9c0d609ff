"""Trains and scores nets in the style of Caffe's examples, and compares with Caffe."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import datatools
from benchmarks import caffe_nets as nets
from benchmarks.prototxt import make_data_layer
from datatools.formats import datum
from tests.support.data import write_lmdb
from tests.support.prototxt import (
    assert_close,
    parse_log_values,
    run_trainer_caffe,
    write_file,
    write_noise_lmdb,
)
from trainer.caffe.commands.scoring import open_net
from trainer.caffe.proto import weights
from trainer.caffe.proto.net_pb2 import TEST, NetState


def write_digit_lmdb(paired):
    records = datatools.convert("mnist-sample").records("train")
    pixels, labels = records.images(np.arange(1000)).transpose(0, 3, 1, 2), records.labels[:1000]
    if paired:  # the classes cycle, so the record ten later has the same label
        others = (np.arange(1000) + np.resize([10, 3], 1000)) % 1000
        pixels, labels = np.concatenate([pixels, pixels[others]], 1), 1 * (labels == labels[others])
    write_lmdb("db", [(b"%08d" % n, v) for n, v in enumerate(datum.encode_batch(pixels, labels))])


@pytest.mark.parametrize(
    ("net", "learning_rate"),
    [
        (nets.make_cifar_quick, 0.02),
        (nets.make_cifar_full, 0.02),
        (nets.make_cifar_sigmoid_bn, 0.02),
        (nets.make_autoencoder, 0.0003),
        (nets.make_siamese, 0.01),
        (nets.make_resnet20, 0.02),
    ],
)
def test_example_nets_learn_and_match_caffe_test_loss(caffe, net, learning_rate):
    write_digit_lmdb(paired=net is nets.make_siamese)
    write_file("net", make_data_layer("db", 20, "scale: 0.00390625") + net())
    settings = (
        'net: "net" momentum: 0.9 lr_policy: "fixed" max_iter: 60 display: 1 snapshot_prefix: "s"'
    )
    log = run_trainer_caffe(
        "train", "-solver", write_file("solver", f"{settings} base_lr: {learning_rate}")
    )
    losses = parse_log_values(log, r"Iteration \d+.*, loss")
    assert np.mean(losses[-10:]) < 0.7 * np.mean(losses[:3])
    assert_same_test_loss(caffe, "s_iter_60.caffemodel")


def assert_same_test_loss(caffe, caffemodel):
    arguments = ["test", "-model", "net", "-weights", caffemodel, "-iterations", 2]
    actual, expected = (
        parse_log_values(run(*arguments), r"Batch \d, \S*loss")
        for run in (run_trainer_caffe, partial(caffe, "caffe"))
    )
    assert_close(actual, expected)
    return actual


@pytest.mark.parametrize(
    ("net", "crop_size"), [(partial(nets.make_alexnet, 256), 227), (nets.make_googlenet, 224)]
)
def test_large_nets_match_caffe_test_loss(caffe, net, crop_size):
    write_noise_lmdb("db", 4, (3, 230, 230))
    write_file(
        "net",
        make_data_layer(
            "db", 2, f"crop_size: {crop_size} mean_value: 104 mean_value: 117 mean_value: 123"
        )
        + net(),
    )
    built = open_net("net", TEST, NetState())
    # Xavier's weights shrink the signal at each ReLU, until the loss is that of chance.
    blobs = {name: [1.3 * blob for blob in group] for name, group in built.get_blobs().items()}
    weights.write_model(Path("start.caffemodel"), built.definition, blobs)
    assert (
        np.abs(np.array(assert_same_test_loss(caffe, "start.caffemodel")) - np.log(1000)).min()
        > 0.1
    )
