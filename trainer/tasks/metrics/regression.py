"""The errors of regression outputs."""

from typing import Any

import numpy as np

from trainer.data.datasets import Arrays
from trainer.tasks.metrics.base import MeanOutputs, Metric, divide_or_nan


class RegressionErrors(Metric):
    """`mae`, `mse`, `rmse` and `r2`, averaged over the outputs, and `output_mae` etc. of each.

    As in scikit-learn, `r2` is NaN for one sample, and for a constant target 1 if it is exact
    and otherwise 0.
    """

    def __init__(self) -> None:
        self._means = MeanOutputs()
        self._origin: Any = None  # the first target, so that the variance does not cancel
        self._sample_count = 0

    def update(self, outputs: Arrays) -> None:
        targets = outputs["targets"].astype(np.float64)
        if self._origin is None:
            self._origin = targets[0]
        errors, offsets = outputs["predictions"] - targets, targets - self._origin
        self._means.update(
            {"mae": abs(errors), "mse": errors**2, "offset": offsets, "square": offsets**2}
        )
        self._sample_count += len(targets)

    def result(self) -> Arrays:
        means = self._means.result()
        mse, variance = means["mse"], means["square"] - means["offset"] ** 2
        r2 = np.where(variance > 0, 1 - divide_or_nan(mse, variance), mse == 0)
        by_output = {
            "mae": means["mae"],
            "mse": mse,
            "rmse": np.sqrt(mse),
            "r2": r2 if self._sample_count > 1 else np.full_like(r2, np.nan),
        }
        return {
            **{name: values.mean() for name, values in by_output.items()},
            **{f"output_{name}": values for name, values in by_output.items()},
        }
