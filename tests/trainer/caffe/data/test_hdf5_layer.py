"""HDF5Data: the order of its rows, its errors, and training beside real Caffe."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import trainer
from benchmarks.prototxt import make_layer
from datatools.errors import DataError
from tests.support.prototxt import assert_close, run_trainer_caffe, write_file
from trainer.caffe.proto import weights

DATA = np.random.default_rng(0).normal(size=(7, 2, 3, 4))


@pytest.fixture(autouse=True)
def hdf5_files():
    for name, rows in (("a.h5", np.arange(3)), ("b.h5", np.arange(3, 7))):
        with h5py.File(name, "w") as file:
            file.update(data=DATA[rows], label=rows)
    write_file("list.txt", "a.h5\nb.h5\n")


def make_hdf5_layer(settings="", tops="data label"):
    return make_layer(
        "HDF5Data", "", tops, f'hdf5_data_param {{ source: "list.txt" batch_size: 5 {settings} }}'
    )


def read_rows(settings=""):
    net = trainer.open_caffe_net(write_file("net.prototxt", make_hdf5_layer(settings)))
    batches = [net.forward() for _ in range(7)]
    data, labels = (np.concatenate([x[name] for x in batches]) for name in ("data", "label"))
    assert_close(data, DATA[labels.astype(int)])
    return labels.reshape(5, 7).tolist()


def test_rows_are_read_in_order_and_wrap():
    assert read_rows() == [list(range(7))] * 5


def test_shuffle_reads_each_row_once_per_epoch():
    epochs = read_rows("shuffle: true")
    assert list(map(sorted, epochs)) == [list(range(7))] * 5
    assert len(set(map(tuple, epochs))) > 2


def test_missing_dataset_is_named():
    with pytest.raises(DataError, match=r'a\.h5 has no dataset for top="target"'):
        trainer.open_caffe_net(write_file("net.prototxt", make_hdf5_layer(tops="data target")))


def test_training_matches_caffe(caffe):
    dense = make_layer("InnerProduct", "data", "fc", "[num_output: 7]")
    write_file("net", make_hdf5_layer() + dense + make_layer("SoftmaxWithLoss", "fc label", "loss"))
    solver = (
        'net: "net" base_lr: 0.1 lr_policy: "fixed" max_iter: 6 solver_mode: CPU snapshot_prefix: '
    )
    run_trainer_caffe("train", "-solver", write_file("solver", solver + '"actual"'))
    caffe("caffe", "train", "-solver", write_file("solver", solver + '"expected"'))
    assert_close(
        *(
            weights.read_model(Path(f"{name}_iter_6.caffemodel"))["fc"][0]
            for name in ("actual", "expected")
        )
    )
