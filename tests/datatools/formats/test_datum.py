from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from datatools.formats import datum
from datatools.formats.caffe_pb2 import Datum
from datatools.storage import dataset
from tests.support.data import build_random_batch, write_lmdb


@given(arrays(np.uint8, array_shapes(min_dims=4, max_dims=4)), st.integers(0, 2**31 - 1))
def test_records_round_trip(pixels, label):
    decoded = [
        datum.decode_datum(v) for v in datum.encode_batch(pixels, np.full(len(pixels), label))
    ]
    np.testing.assert_array_equal([image for image, _ in decoded], pixels)
    assert {actual for _, actual in decoded} == {label}


@pytest.mark.parametrize("extra", [{}, {"encoded": False}])
@pytest.mark.parametrize("side", [1, 7, 80])  # lengths of one, two and three bytes
def test_batch_encoding_equals_protobufs(side, extra):
    labels = np.array([0, 127, 128, -1, 2**31 - 1, 0])
    pixels = build_random_batch(6, side).pixels
    pixels[0] = 0
    shape = {"channels": 3, "height": side, "width": side}
    expected = [
        Datum(**shape, **extra, data=image.tobytes(), label=label).SerializeToString()
        for image, label in zip(pixels, labels.tolist(), strict=True)
    ]
    assert datum.encode_batch(pixels, labels, from_files=bool(extra)) == expected
    actual, actual_labels = datum.decode_uniform_batch(expected)
    np.testing.assert_array_equal(actual, pixels)
    np.testing.assert_array_equal(actual_labels, labels)


@pytest.mark.parametrize(
    "fields",
    [
        [{"channels": 1, "height": 1, "width": 2, "data": b"cd"}],
        [{"label": 3}, {"data": b"cd"}, {"channels": 1, "height": 1, "width": 2}],
        [{"channels": 1, "height": 1, "width": 2, "data": b"xy"}, {"label": 3}, {"data": b"cd"}],
    ],
    ids=["no label", "another order", "a field given twice"],
)
def test_noncanonical_records_are_parsed_as_by_protobuf(fields):
    canonical_value = Datum(channels=1, height=1, width=2, data=b"ab", label=1).SerializeToString()
    noncanonical_value = b"".join(
        Datum(**field_group).SerializeToString() for field_group in fields
    )
    records = dataset.Records(
        write_lmdb("db", [(b"0", canonical_value), (b"1", noncanonical_value)]), "gray"
    )
    assert records.images(np.arange(2)).tobytes() == b"abcd"
    assert records.labels.tolist() == [1, Datum.FromString(noncanonical_value).label]


@pytest.mark.parametrize(("mode", "color", "stored"), [("RGB", "red", [0, 0, 255]), ("L", 7, [7])])
def test_an_encoded_record_decodes_as_bgr_or_gray(mode, color, stored):
    Image.new(mode, (4, 2), color).save("image.png")
    record = Datum(data=Path("image.png").read_bytes(), label=5, encoded=True)
    pixels, label = datum.decode_datum(record.SerializeToString())
    assert (pixels.shape[1:], pixels[:, 0, 0].tolist(), label) == ((2, 4), stored, 5)
