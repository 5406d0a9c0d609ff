"""Formats float32 values for logs and JSON."""

from typing import SupportsFloat

import numpy as np


def round_float32(value: SupportsFloat) -> float:
    """Return the shortest decimal with the same float32 value: 0.1, and not 0.10000000149."""
    return float(str(np.float32(float(value))))
