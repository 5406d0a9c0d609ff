"""Real Caffe as the oracle for catalog sets."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools.formats import binaryproto
from tests.support.data import build_cifar10_files, read_lmdb_items, write_files


def assert_same_as_caffe(caffe, dataset):
    for split in ("train", "test"):
        actual_path = dataset.get_lmdb_path(split)
        assert read_lmdb_items(actual_path) == read_lmdb_items(actual_path.name)
    caffe("compute_image_mean", dataset.get_lmdb_path("train").name, "expected")
    actual_path, expected_path = dataset.path / "mean.binaryproto", Path("expected")
    np.testing.assert_allclose(
        binaryproto.read_mean(actual_path), binaryproto.read_mean(expected_path), atol=1e-3
    )
    assert actual_path.stat().st_size == expected_path.stat().st_size


@pytest.mark.parametrize("name", ["mnist-sample", "mnist"])
def test_mnist_records_and_mean_equal_caffes(caffe, request, name):
    mirror = request.getfixturevalue("real_mirror") if name == "mnist" else None
    paths = datatools.fetch(name, mirror=mirror)
    write_files(".", {path.stem: gzip.decompress(path.read_bytes()) for path in paths})
    caffe("convert_mnist_data", paths[0].stem, paths[1].stem, f"{name}_train_lmdb")
    caffe("convert_mnist_data", paths[2].stem, paths[3].stem, f"{name}_test_lmdb")
    assert_same_as_caffe(caffe, datatools.convert(name))


def test_cifar10_records_and_mean_equal_caffes(caffe):
    write_files("binary", build_cifar10_files(per_file=10_000))
    caffe("convert_cifar_data", "binary", ".", "lmdb")
    assert_same_as_caffe(caffe, datatools.convert("cifar10", files_from="binary"))


def test_caffe_trains_from_our_lmdb_and_mean(caffe):
    datatools.convert("mnist-sample", out="examples/mnist", name="mnist")
    data = """layer { name: "data" type: "Data" top: "data" top: "label" include { phase: PHASE }
        transform_param { scale: 0.00390625 mean_file: "examples/mnist/mean.binaryproto" }
        data_param { source: "examples/mnist/mnist_SPLIT_lmdb" batch_size: 100 backend: LMDB } }"""
    layers = [data.replace("PHASE", s.upper()).replace("SPLIT", s) for s in ("train", "test")]
    Path("solver").write_text(f"""
        base_lr: 0.05 momentum: 0.9 lr_policy: "fixed" max_iter: 200 solver_mode: CPU
        test_iter: 10 test_interval: 200 snapshot_after_train: false
        net_param {{ {" ".join(layers)}
          layer {{ name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
                   inner_product_param {{ num_output: 10 }} }}
          layer {{ name: "a" type: "Accuracy" bottom: "fc" bottom: "label" top: "accuracy" }}
          layer {{ name: "l" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }} }}
    """)
    log = caffe("caffe", "train", "-solver", "solver")
    # A linear classifier gets about nine digits in ten.
    assert float(re.findall(r"Test net output #0: accuracy = (\S+)", log)[-1]) > 0.85
