"""Reads the arrays of Keras's HDF5 files, layer by layer, without building the saved model."""

import json
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
from numpy.typing import NDArray

from trainer.compat.keras import (
    get_hdf5_dataset,
    get_hdf5_group,
    override_methods,
    read_hdf5_string_list,
)

_VARIABLES_GROUP = "vars"


@dataclass(frozen=True)
class SavedLayer:
    """The weights that one layer holds directly, without those of its sublayers.

    Attributes:
        name: The layer's name. Early versions of Keras 3 do not save it.
        path: Its group in a `.weights.h5` file, or None in a Keras 2 file.
        arrays: Its weights, in the layer's order.
    """

    name: str | None
    path: str | None
    arrays: list[NDArray[Any]]


def read_layers(path: Path) -> list[SavedLayer]:
    """Read the layers that have weights from a Keras 2 style `.h5` file or a `.weights.h5` file."""
    with h5py.File(path) as file:
        group = get_hdf5_group(file, "model_weights") if "model_weights" in file else file
        if names := read_hdf5_string_list(group, "layer_names"):
            layer_order = _list_layer_names(json.loads(file.attrs.get("model_config", "{}")))
            return [
                layer for name in names for layer in _read_legacy_group(group, name, layer_order)
            ]
        return _read_variable_groups(file)


def find_group_paths(model: keras.Model, layers: Sequence[keras.Layer]) -> dict[int, str]:
    """Return the group of each of `layers` in a `.weights.h5` file of `model`, by `id(layer)`."""

    def save_layer_id(layer: keras.Layer, store: Any) -> None:
        store["id"] = np.array(id(layer), np.uint64)

    overrides = [(layer, partial(save_layer_id, layer)) for layer in layers]
    with (
        tempfile.TemporaryDirectory() as directory,
        override_methods("save_own_variables", overrides),
    ):
        model.save_weights(path := Path(directory, "ids.weights.h5"))
        with h5py.File(path) as file:
            groups = _find_variable_groups(file).items()
            return {int(group["id"][()]): name for name, group in groups if "id" in group}


def _find_variable_groups(file: h5py.File) -> dict[str, h5py.Group]:
    names: list[str] = []
    file.visit(names.append)
    return {
        name.rpartition("/")[0]: file[name]
        for name in names
        if name.rpartition("/")[2] == _VARIABLES_GROUP and not name.startswith("optimizer/")
    }


def _read_variable_groups(file: h5py.File) -> list[SavedLayer]:
    groups = _find_variable_groups(file)
    return [
        SavedLayer(
            group.attrs.get("name"),
            path,
            [_read_array(group, key) for key in sorted(group, key=_get_natural_sort_key)],
        )
        for path in sorted(groups, key=_get_natural_sort_key)
        if len(group := groups[path])
    ]


def _read_legacy_group(parent: h5py.Group, name: str, layer_order: list[str]) -> list[SavedLayer]:
    """Split a Keras 2 group by layer. It holds all of a nested model, trainable weights first."""
    group = get_hdf5_group(parent, name)
    arrays_by_scope: dict[str, list[NDArray[Any]]] = {}
    for key in read_hdf5_string_list(group, "weight_names"):
        arrays_by_scope.setdefault(key.rpartition("/")[0], []).append(_read_array(group, key))
    layers = []
    for scope, arrays in arrays_by_scope.items():
        inner_name = scope.rpartition("/")[2]
        # Keras 2 adds a number to a layer's scope, and allows a slash in its name.
        is_outer = len(arrays_by_scope) == 1 and re.sub(r"_\d+$", "", inner_name) in name
        layers.append(SavedLayer(name.replace("/", "_") if is_outer else inner_name, None, arrays))
    if all(layer_order.count(layer.name or "") == 1 for layer in layers):
        layers.sort(key=lambda layer: layer_order.index(layer.name or ""))
    return layers


def _list_layer_names(model_config: dict[str, Any]) -> list[str]:
    config = model_config.get("config", {})
    if isinstance(config, list):  # a Sequential model from before Keras 2.2.3
        config = {"layers": config}
    nested_names = (name for layer in config.get("layers", ()) for name in _list_layer_names(layer))
    return [config.get("name", ""), *nested_names]


def _read_array(group: h5py.Group, key: str) -> NDArray[Any]:
    dataset = get_hdf5_dataset(group, key)
    array = np.asarray(dataset)
    return array.view("bfloat16") if dataset.attrs.get("dtype") == "bfloat16" else array


def _get_natural_sort_key(text: str) -> list[str | int]:
    """Return a key that puts `dense_2` before `dense_10`."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]
