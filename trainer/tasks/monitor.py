"""The validation metric by which `keep_best` and early stopping compare models."""

import math
from dataclasses import dataclass

from trainer.data.datasets import Arrays


@dataclass(frozen=True)
class Monitor:
    """A metric's name, and whether higher values are better."""

    name: str = "accuracy"
    is_maximized: bool = True

    @property
    def mode(self) -> str:
        """`max` or `min`."""
        return "max" if self.is_maximized else "min"

    def compute_score(self, metrics: Arrays) -> float:
        """Return the metric's value, signed so that higher is better. NaN is the worst score."""
        value = float(metrics[self.name])
        return -math.inf if math.isnan(value) else self.apply_sign(value)

    def apply_sign(self, value: float) -> float:
        """Convert a value to a score, or a score to a value."""
        return value if self.is_maximized else -value
