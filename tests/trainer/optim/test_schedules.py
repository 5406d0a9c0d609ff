"""Learning-rate schedules."""

import pytest

from trainer import Cosine, Drops, Inv, Linear


def test_inv_matches_caffe():
    # Real Caffe logs this rate at iteration 100 of the LeNet tutorial.
    assert Inv(0.01, 1e-4, 0.75)(100, 10_000) == pytest.approx(0.00992565)


def test_drops_multiplies_at_each_fraction():
    drops = Drops(1, 0.1, at=(0.5, 0.75))
    rates = [drops(step, 4_000) for step in (1_999, 2_000, 2_999, 3_000)]
    assert rates == pytest.approx([1, 0.1, 0.1, 0.01])


def test_cosine_warms_up_and_decays():
    rates = [Cosine(2, warmup=0.2)(step, 10) for step in (0, 1, 2, 6)]
    assert rates == pytest.approx([1, 2, 2, 1])


def test_linear_warms_up_and_decays():
    rates = [Linear(2, warmup=0.2)(step, 10) for step in (0, 1, 2, 4, 9)]
    assert rates == pytest.approx([1, 2, 2, 1.5, 0.25])
