"""Chooses each activation tensor's int8 range, and estimates how much rounding disturbs it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_STEP_COUNT = 255
# Clipping more than this fraction at one end lowered EfficientNet's accuracy.
_MAX_CLIPPED_FRACTION = 1e-5
# The variances come from this many samples, and this many positions in each.
_MOMENT_SAMPLE_COUNT, _MOMENT_ROW_COUNT = 16, 200


class TensorStatistics:
    """The most extreme values of a tensor, and the variance of each of its channels.

    Args:
        sample_count: The number of times that `update` will be called.
    """

    def __init__(self, sample_count: int) -> None:
        self._sample_count, self._value_count = sample_count, 0
        # The greatest values of the negated tensor, and of the tensor, in ascending order.
        self._tails = [np.zeros(1, np.float32)] * 2
        self._moments: list[NDArray[Any]] = []

    def update(self, activations: NDArray[Any]) -> None:
        """Add one sample's values, whose last axis is the channel."""
        if not activations.size:
            return
        values = activations.ravel("K")
        self._value_count += values.size
        length = 1 + math.floor(_MAX_CLIPPED_FRACTION * values.size * self._sample_count)
        low_limit, high_limit = (tail[0] if len(tail) >= length else 0 for tail in self._tails)
        candidates = -values[values < -low_limit], values[values > high_limit]
        self._tails = [
            _select_greatest(np.concatenate(parts), length)
            for parts in zip(self._tails, candidates, strict=True)
        ]
        if len(self._moments) < _MOMENT_SAMPLE_COUNT:
            rows = activations.reshape(-1, activations.shape[-1] if activations.ndim else 1)
            row_count = min(len(rows), _MOMENT_ROW_COUNT)
            rows = rows[np.linspace(0, len(rows) - 1, row_count, dtype=int)].astype(np.float64)
            self._moments.append(np.stack([rows.mean(0), np.square(rows).mean(0)]))

    def select_range(self) -> tuple[float, float]:
        """Return the range, which includes 0, with the least squared error from both causes.

        The error from rounding grows with the range, and that from clipping shrinks.
        """
        low_tail, high_tail = (tail[::-1].astype(np.float64) for tail in self._tails)
        low = -self._select_limit(low_tail, high_tail[0])
        return low, self._select_limit(high_tail, low_tail[0])

    def _select_limit(self, descending_tail: NDArray[np.float64], opposite_limit: float) -> float:
        limits, counts = descending_tail, np.arange(1, len(descending_tail) + 1)
        # The sum of (value - limit) ** 2 over the values above each limit.
        clipping = np.cumsum(limits**2) - 2 * limits * np.cumsum(limits) + counts * limits**2
        rounding = self._value_count * _compute_rounding_variance(limits + opposite_limit)
        return float(limits[np.argmin(clipping + rounding)])

    def estimate_noise_ratio(self) -> float:
        """Return the fraction of a quantized channel's variance that is noise, on average."""
        low, high = self.select_range()
        if low == high:
            return 0.0
        mean, mean_square = np.mean(self._moments, 0, np.float64)
        noise = _compute_rounding_variance(high - low)
        return float(np.mean(noise / (noise + np.maximum(mean_square - mean**2, 0))))


def _select_greatest(values: NDArray[Any], count: int) -> NDArray[Any]:
    values = values[np.isfinite(values)]  # An attention mask, for example, holds infinities.
    return np.sort(values if len(values) <= count else np.partition(values, -count)[-count:])


def _compute_rounding_variance(width: Any) -> Any:
    return (width / _STEP_COUNT) ** 2 / 12
