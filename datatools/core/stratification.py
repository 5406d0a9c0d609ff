"""Computes the strata by which splits, hold-outs and folds are balanced."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.core.targets import TargetType

_MAX_BIN_COUNT = 16
_MIN_BIN_SIZE = 10
_MAX_BINNED_OUTPUTS = 4


def compute_strata(targets: NDArray[Any], target_type: TargetType) -> NDArray[np.int32]:
    """Assign each record to a stratum. The result does not depend on the order of the records.

    Args:
        targets: N labels for `class`, and otherwise N, K values.
        target_type: The type of `targets`.

    Returns:
        N integers: the label; the index of the record's rarest tag, or K if it has none; or a
        quantile bin of the first four regression outputs.
    """
    if target_type == "class":
        return targets.astype(np.int32, copy=False)
    strata = np.zeros(len(targets), np.int32)
    if target_type == "multilabel":
        strata[:] = targets.shape[1]
        for tag in np.argsort(-np.count_nonzero(targets, axis=0), kind="stable").tolist():
            strata[targets[:, tag] != 0] = tag
        return strata
    outputs = targets.T[:_MAX_BINNED_OUTPUTS]
    total_bin_count = min(_MAX_BIN_COUNT, len(targets) // _MIN_BIN_SIZE)
    bin_count = max(1, round(total_bin_count ** (1 / len(outputs))))
    for values in outputs:
        edges = np.sort(values)[np.arange(1, bin_count) * len(values) // bin_count]
        # A value that fills a whole bin, such as a common 0, gets a bin of its own.
        is_repeated_edge = np.isin(values, edges[1:][edges[1:] == edges[:-1]])
        strata = strata * bin_count + edges.searchsorted(values, "right") - is_repeated_edge
    return strata.astype(np.int32)
