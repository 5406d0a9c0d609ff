"""`trainer caffe extract_features`, against the real program."""

from pathlib import Path

import lmdb
import pytest

import trainer
from benchmarks.prototxt import make_conv, make_data_layer, make_dense
from datatools.formats.datum import parse_datum
from tests.support.prototxt import assert_close, run_trainer_caffe, write_file, write_noise_lmdb
from tests.support.training import invoke_trainer
from trainer.caffe.proto import weights


@pytest.fixture(autouse=True)
def net_files():
    write_noise_lmdb("db", 5)
    text = make_data_layer("db", 3, "crop_size: 6") + make_conv("data", "conv", 2, 3)
    net = trainer.open_caffe_net(write_file("net", text + make_dense("conv", "fc", 4)))
    weights.write_model(Path("weights"), net.definition, net.get_blobs())


def read_datums(path):
    with lmdb.open(path, readonly=True, lock=False) as env, env.begin() as transaction:
        return {key: parse_datum(value) for key, value in transaction.cursor()}


def test_databases_match_caffe(caffe):
    arguments = ["weights", "net", "conv,fc,label"]
    run_trainer_caffe("extract_features", *arguments, "a0,a1,a2", 2, "lmdb")
    caffe("extract_features", *arguments, "e0,e1,e2", 2, "lmdb")
    for index in range(3):
        actual, expected = read_datums(f"a{index}"), read_datums(f"e{index}")
        assert_close(*([x.float_data for x in datums.values()] for datums in (actual, expected)))
        for datum in (*actual.values(), *expected.values()):
            datum.ClearField("float_data")
        assert actual == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fc db 1 lmdb", "db already exists"),
        ("fc7 out 1 lmdb", 'no blob "fc7"'),
        ("fc,conv out 1 lmdb", "a distinct database for each"),
        ("fc out 1 leveldb", "LevelDB is not supported"),
    ],
)
def test_invalid_argument_writes_nothing(arguments, message):
    result = invoke_trainer("caffe", "extract_features", "weights", "net", *arguments.split())
    assert result.exit_code
    assert message in result.stderr
    assert not Path("out").exists()
