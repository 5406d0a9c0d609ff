"""A converted backbone: a list of layer configurations with their weights."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

INPUT_NAME = "input"
"""Refers to the normalized image in `LayerSpec.inputs`."""

TOKEN_EMBEDDING = "TokenEmbedding"
"""Flattens a grid of patches, prepends the class token, and adds the position embeddings."""

CLASS_TOKEN = "ClassToken"
"""Selects the first token."""

CLASS_TOKEN_SEQUENCE = "ClassTokenSequence"
"""Selects the first token, as a sequence of length 1."""


@dataclass(frozen=True)
class LayerSpec:
    """One call of a layer. It is independent of the image size and of the dtype policy.

    Attributes:
        name: Unique in the backbone. It starts with `stage<index>_`.
        class_name: A class in `keras.layers`, or one of this module's token operations.
        inputs: The names of earlier layers.
        config: The layer's arguments.
        weights: In the order of `layer.weights`.
    """

    name: str
    class_name: str
    inputs: list[str]
    config: dict[str, Any] = field(default_factory=dict)
    weights: list[np.ndarray] = field(default_factory=list)
