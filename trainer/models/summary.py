"""Describes a model's layers for `trainer summary`."""

from typing import Any

import keras


def describe_layers(model: keras.Model) -> list[dict[str, Any]]:
    """Return the `name`, `type`, output `shape` and number of `parameters` of each layer."""
    return [
        {
            "name": layer.name,
            "type": type(layer).__name__,
            "shape": _infer_output_shape(layer),
            "parameters": layer.count_params() if layer.built else 0,
        }
        for layer in model.layers
    ]


def _infer_output_shape(layer: keras.Layer) -> list[int] | None:
    """Return the shape without the batch axis; None if it is unknown or there are several."""
    try:
        return list(layer.output.shape[1:])
    except AttributeError, ValueError:  # The layers of a subclassed model are in no graph.
        pass
    try:
        return list(layer.compute_output_shape(layer.get_build_config()["input_shape"])[1:])
    except NotImplementedError, TypeError, KeyError:
        return None
