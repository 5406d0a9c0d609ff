"""The names of an inference model's outputs. This module does not import Keras."""

from typing import Any

PROBABILITIES = "probabilities"
VALUES = "values"  # of a regression model


def get_named_outputs(outputs: Any) -> dict[str, Any]:
    """Return a model's outputs by name. A single tensor is named `PROBABILITIES`."""
    return outputs if isinstance(outputs, dict) else {PROBABILITIES: outputs}
