"""A range clips only what costs less than its rounding, and sensitive nodes become float first."""

import numpy as np
import pytest

from trainer.inference.export.quantization.base import Node
from trainer.inference.export.quantization.calibration import TensorStatistics
from trainer.inference.export.quantization.plans import list_compact_plans


def collect_statistics(samples):
    statistics = TensorStatistics(len(samples))
    for sample in samples.astype(np.float32):
        statistics.update(sample)
    return statistics


def test_range_has_less_error_than_the_extremes():
    samples = np.random.default_rng(0).laplace(size=(10, 50_000, 4))

    def measure_error(low, high):
        step = (high - low) / 255
        return np.square(np.round(samples.clip(low, high) / step) * step - samples).mean()

    low, high = collect_statistics(samples).select_range()
    assert measure_error(low, high) < measure_error(samples.min(), samples.max())


def test_large_outliers_are_not_clipped():
    samples = np.random.default_rng(0).uniform(1, 2, (4, 100_000, 2))
    samples[:, 0, 0] = 500
    assert collect_statistics(samples).select_range() == (0, 500)


def test_noise_ratio_counts_the_channels_that_rounding_erases():
    samples = np.random.default_rng(0).normal(size=(4, 1000, 4)) * [1000, 1000, 1000, 0.001]
    assert collect_statistics(samples).estimate_noise_ratio() == pytest.approx(1 / 4, abs=0.01)


def test_plans_grow_from_the_head_through_the_noisiest_layer_to_all():
    nodes = [Node(f"layer{i}", (f"x{i}",), (f"x{i + 1}",), 100) for i in range(40)]
    nodes.append(Node("softmax", ("x40",), ("x41",), 0))
    noise_ratios = {f"x{i}": 0.5 if i == 7 else 0.001 for i in range(42)}
    plans = [plan.float_nodes for plan in list_compact_plans(nodes, noise_ratios)]
    assert plans[0] == {"layer39", "softmax"}
    assert {"layer6", "layer7"} <= plans[1] and len(plans[1]) == 5
    assert len(plans[-1]) == len(nodes)
