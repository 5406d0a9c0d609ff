from pathlib import Path

from datatools.formats import binaryproto
from datatools.formats.caffe_pb2 import BlobProto


def test_mean_with_shape_field_is_read():
    blob = BlobProto(shape={"dim": [2, 1, 2]}, double_data=[1, 2, 3, 4])
    Path("mean").write_bytes(blob.SerializeToString())
    assert binaryproto.read_mean(Path("mean")).tolist() == [[[1, 2]], [[3, 4]]]
