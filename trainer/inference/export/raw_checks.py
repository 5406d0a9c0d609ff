"""Creates the inputs on which a raw export is run, and compares its outputs with the net's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainer.caffe.net.outputs import find_producer
from trainer.caffe.proto.net_pb2 import Net
from trainer.inference.export.checks import describe_difference

Shapes = Mapping[str, tuple[int, ...]]
Arrays = Mapping[str, NDArray[Any]]

_MAX_DISCRETE_MISMATCH_RATE = 0.01
_MAX_UNMATCHED_DETECTION_RATE = 0.1
_DETECTION_TOLERANCE = 1e-4
_DISCRETE_LAYER_TYPES = ("ArgMax", "Threshold")


def create_probe_inputs(shapes: Shapes) -> Arrays:
    """Create seeded inputs in [0, 1), which are in range for raw and for normalized pixels."""
    rng = np.random.default_rng(0)
    return {name: rng.random(shape, np.float32) for name, shape in shapes.items()}


def describe_blob_difference(
    net: Net, name: str, actual: NDArray[Any], expected: NDArray[Any]
) -> str | None:
    """Describe how two values of the blob `name` differ beyond rounding, or return None."""
    producer = find_producer(net.layer, name)
    producer_type = producer.type if producer else None
    if producer_type == "DetectionOutput":
        return _describe_detection_difference(actual.reshape(-1, 7), expected.reshape(-1, 7))
    if actual.shape == expected.shape:
        # A Log or a Power layer may give infinities or NaN, in Caffe too.
        is_excluded = ~np.isfinite(actual) & ~np.isfinite(expected)
        if any(layer.type in _DISCRETE_LAYER_TYPES for layer in net.layer):
            # Rounding decides a near tie, and so changes a few values by a whole step.
            is_far = np.abs(actual - expected) > 0.5
            if is_far.mean() <= _MAX_DISCRETE_MISMATCH_RATE:
                is_excluded |= is_far
        actual, expected = np.where(is_excluded, 0, actual), np.where(is_excluded, 0, expected)
    return describe_difference(actual, expected, producer_type == "Softmax")


def _describe_detection_difference(actual: NDArray[Any], expected: NDArray[Any]) -> str | None:
    """Compare rows in any order, because rounding reorders near ties and moves a few cutoffs."""
    matched_count = sum(
        np.isclose(actual, row, _DETECTION_TOLERANCE, _DETECTION_TOLERANCE).all(axis=1).any()
        for row in expected
    )
    row_count = max(len(actual), len(expected))
    if row_count - matched_count <= _MAX_UNMATCHED_DETECTION_RATE * row_count:
        return None
    return f"has only {matched_count} of {row_count} detections in common with the net"
