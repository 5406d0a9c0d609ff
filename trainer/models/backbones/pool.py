"""Passes a built backbone from one run to the next in the same process, if it is unmodified."""

import zlib
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary

import keras

from trainer.models import graph

_origins = WeakKeyDictionary[keras.Model, tuple[Hashable, list[Any]]]()  # the key and the state
_released_backbones: dict[Hashable, keras.Model] = {}


def acquire_backbone(key: Hashable, build_backbone: Callable[[], keras.Model]) -> keras.Model:
    """Return a released backbone that was built for `key` and is unmodified, or else a new one."""
    backbone = _released_backbones.pop(key, None)
    if backbone is None or _origins[backbone] != (key, _describe_state(backbone)):
        backbone = build_backbone()
        _origins[backbone] = key, _describe_state(backbone)
    return backbone


def release_backbones(model: keras.Model) -> None:
    """Offer the backbones in `model`, which the caller no longer uses, in place of earlier ones."""
    _released_backbones.clear()
    for layer in graph.list_all_layers(model):
        if layer in _origins and not layer.trainable:
            _released_backbones[_origins[layer][0]] = layer


def _describe_state(backbone: keras.Model) -> list[Any]:
    checksums = [zlib.crc32(array) for array in backbone.get_weights()]
    return [backbone.name, checksums, [layer.get_config() for layer in backbone.layers]]
