"""Writes data for Caffe nets, and reads Caffe's logs."""

import re
from pathlib import Path

import numpy as np

from datatools.formats import datum
from tests.support.data import write_lmdb
from tests.support.training import invoke_trainer


def write_noise_lmdb(path, record_count=24, shape=(3, 8, 8), class_count=4):
    """Write random images that are brighter for higher labels, and return pixels and labels."""
    labels = np.arange(record_count) % class_count
    noise = np.random.default_rng(0).integers(0, 128, (record_count, *shape))
    pixels = (noise + (labels * 128 // class_count)[:, None, None, None]).astype(np.uint8)
    write_lmdb(path, [(b"%08d" % n, v) for n, v in enumerate(datum.encode_batch(pixels, labels))])
    return pixels, labels


def write_file(name, text):
    Path(name).write_text(text)
    return name


def run_trainer_caffe(*arguments):
    """Run `trainer caffe`, and return its log."""
    result = invoke_trainer("caffe", *arguments)
    assert result.exit_code == 0, result.stderr
    return result.stderr


def parse_log_values(log, pattern):
    """Return the value of each log message of the form `{pattern} = value`."""
    return [float(text) for text in re.findall(rf"\] +{pattern} = (\S+)", log)]


def assert_close(actual, expected, tolerance=1e-4, message=""):
    """Compare arrays with a tolerance relative to the largest expected magnitude."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, message
    assert expected.size, message
    np.testing.assert_allclose(
        actual, expected, 0, tolerance * np.abs(expected).max() + 1e-7, False, message
    )
