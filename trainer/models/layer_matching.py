"""Matches the layers of a model to the layers of a weights file."""

import re
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Self

import keras
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]


@dataclass(eq=False)
class StoredLayer:
    """A layer in a weights file.

    Attributes:
        name: Its name, or None if the file does not record it.
        type_key: Identifies its type. Only layers with equal keys are matched by position.
        get_weights: Returns its weights in the layout of the given target layer.
    """

    name: str | None
    type_key: Hashable
    get_weights: Callable[[keras.Layer], Arrays]

    @classmethod
    def from_arrays(cls, name: str | None, type_key: Hashable, arrays: Arrays) -> Self:
        """Create a layer whose weights do not depend on the target layer."""
        return cls(name, type_key, lambda _: arrays)


@dataclass(eq=False)
class TargetLayer:
    """A layer of the model, with its `StoredLayer.type_key` and the variables to assign."""

    layer: keras.Layer
    type_key: Hashable
    weights: list[keras.Variable]


def match_layers(
    targets: list[TargetLayer], stored_layers: list[StoredLayer]
) -> list[StoredLayer | None]:
    """Match explicitly named layers by name, and the others by position within their type.

    Returns:
        The match of each target, or None. A renamed layer is matched to the stored layer at its
        position, which must not be loaded; see `is_renamed`.
    """
    remaining, matches = list(stored_layers), dict[TargetLayer, StoredLayer]()
    has_names = any(source.name for source in stored_layers)
    named_targets = dict.fromkeys(
        target for target in targets if has_names and not has_automatic_name(target.layer)
    )
    for target in named_targets:
        same_name = [source for source in remaining if source.name == target.layer.name]
        if same_name:  # Nested models may repeat a name.
            matches[target] = min(same_name, key=lambda source: source.type_key != target.type_key)
            remaining.remove(matches[target])
    surplus = Counter(source.type_key for source in remaining)
    surplus.subtract(target.type_key for target in targets if target not in named_targets)
    for target in (target for target in targets if target not in matches):
        # A renamed layer consumes a stored layer, so that later layers keep their positions. An
        # inserted layer, for which the file has no surplus, does not.
        if target in named_targets and surplus[target.type_key] <= 0:
            continue
        if source := _find_same_type(target, remaining):
            remaining.remove(source)
            if target in named_targets:
                surplus[target.type_key] -= 1
            matches[target] = source
    return [matches.get(target) for target in targets]


def match_layers_as_legacy(
    targets: list[TargetLayer], stored_layers: list[StoredLayer]
) -> list[StoredLayer | None]:
    """Match as runs from version 0.3.0 or earlier did: an unknown name is matched by position."""
    explicit_names = {
        target.layer.name for target in targets if not has_automatic_name(target.layer)
    }
    by_name = {source.name: source for source in stored_layers if source.name in explicit_names}
    remaining, matches = [source for source in stored_layers if source.name not in by_name], []
    for target in targets:
        matches.append(by_name.get(target.layer.name) or _find_same_type(target, remaining))
        remaining = [source for source in remaining if source is not matches[-1]]
    return matches


def _find_same_type(target: TargetLayer, candidates: list[StoredLayer]) -> StoredLayer | None:
    return next((source for source in candidates if source.type_key == target.type_key), None)


def is_renamed(layer: keras.Layer, source: StoredLayer) -> bool:
    """Whether `layer` has an explicit name that differs from the name of `source`."""
    return source.name not in (None, layer.name) and not has_automatic_name(layer)


def has_automatic_name(layer: keras.Layer) -> bool:
    """Whether Keras generated the layer's name. Such names differ between processes."""
    return normalize_name(layer.name) == get_normalized_class_name(layer)


def get_normalized_class_name(layer: keras.Layer) -> str:
    """Return the layer's class name in lower case, without underscores."""
    return type(layer).__name__.replace("_", "").lower()


def normalize_name(name: str) -> str:
    """Remove the counter and the underscores from an automatic name: `conv2d` for `conv2d_3`."""
    return re.sub(r"_\d+$|_", "", name)
