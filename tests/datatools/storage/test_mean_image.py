from pathlib import Path

import datatools
from datatools.formats import binaryproto
from datatools.formats.caffe_pb2 import Datum
from tests.support.data import write_lmdb


def test_mean_of_float_records_is_written():
    records = [Datum(channels=1, height=1, width=2, float_data=v) for v in ([1, -2], [2, 0.5])]
    write_lmdb("db", [(b"%d" % n, record.SerializeToString()) for n, record in enumerate(records)])
    datatools.mean("db", "mean.binaryproto")
    assert binaryproto.read_mean(Path("mean.binaryproto")).tolist() == [[[1.5, -0.75]]]


def test_the_mean_is_exact_where_a_float32_sum_is_not():
    value = Datum(channels=1, height=1, width=1, data=b"\xff").SerializeToString()
    write_lmdb("db", ((b"%08d" % n, value) for n in range(100_000)))
    assert datatools.mean("db").item() == 255
