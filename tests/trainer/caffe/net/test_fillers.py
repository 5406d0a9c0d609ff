"""Fillers, against their analytic distributions."""

import math

import pytest
from google.protobuf import text_format

from trainer.caffe.net import fillers
from trainer.caffe.proto.net_pb2 import Filler


@pytest.mark.parametrize(
    ("text", "mean", "variance"),
    [
        ("value: 3", 3, 0),
        ('type: "uniform" min: -1 max: 5', 2, 3),
        ('type: "gaussian" mean: 1 std: 2', 1, 4),
        ('type: "gaussian" sparse: 50', 0, 50 / 200),
        ('type: "xavier"', 0, 1 / (50 * 9)),
        ('type: "xavier" variance_norm: FAN_OUT', 0, 1 / (200 * 9)),
        ('type: "msra" variance_norm: AVERAGE', 0, 2 / (125 * 9)),
        ('type: "positive_unitball"', 1 / 450, 1 / (3 * 450**2)),
    ],
)
def test_filler_has_expected_mean_and_variance(text, mean, variance):
    values = fillers.generate_values(
        text_format.Parse(text, Filler()), (200, 50, 3, 3), 0, "test", 0
    )
    assert values.mean() == pytest.approx(mean, abs=0.02 * math.sqrt(variance))
    assert values.var() == pytest.approx(variance, rel=0.03)


def test_bilinear_filler_gives_interpolation_kernel():
    kernel = fillers.generate_values(Filler(type="bilinear"), (2, 1, 4, 4), 0, "test", 0)
    assert kernel[1, 0, 1].tolist() == [0.75 * weight for weight in (0.25, 0.75, 0.75, 0.25)]
