"""`Records` as the data source of other libraries' loaders."""

import pickle

import numpy as np
import pytest

import datatools
from datatools.errors import DataError
from tests.support.sources import IMAGES, LABELS


def test_records_and_their_pickled_copy_are_sequences_of_pairs():
    records = datatools.convert((IMAGES, LABELS)).records("train")
    content = pickle.dumps(records)
    assert len(content) < IMAGES.nbytes
    for sequence in (records, pickle.loads(content)):
        sequence[0][0].fill(0)  # must not change the cache
        images, labels = zip(*sequence, strict=True)
        np.testing.assert_array_equal(images, IMAGES)
        np.testing.assert_array_equal(labels, LABELS, strict=True)
        np.testing.assert_array_equal(sequence[np.int64(-1)][0], IMAGES[-1])
        assert repr(sequence) == repr(records)


def test_unpickling_detects_replaced_records():
    content = pickle.dumps(datatools.convert((IMAGES, LABELS)).records("train"))
    datatools.convert((IMAGES[::-1], LABELS), force=True)
    with pytest.raises(DataError, match="has changed since it was opened"):
        pickle.loads(content)
