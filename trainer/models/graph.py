"""Traverses the layers and operations of a Keras model."""

import sys

import keras
from keras import layers

from trainer.compat import keras as keras_compat

MAX_DEPTH = 5000
"""The maximum number of layers on a path from a model's input to its output."""

_FRAMES_PER_LAYER = 4

_NOISE_LAYERS = (layers.Dropout, layers.AlphaDropout, layers.GaussianDropout, layers.GaussianNoise)


def raise_recursion_limit() -> None:
    """Let Keras build, clone and load a graph of `MAX_DEPTH`, which it traverses recursively."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_PER_LAYER * MAX_DEPTH + 1000))


def measure_depth(model: keras.Model) -> int:
    """Return the length of the longest path in the model's graph, or 0 if it has no graph."""
    return keras_compat.get_graph_depth(model)


def is_graph_model(layer: keras.Layer) -> bool:
    """Whether `layer` is a built Sequential or functional model. A subclass may override `call`."""
    is_plain_model = type(layer) is keras.Sequential or keras_compat.is_functional_model(layer)
    return is_plain_model and bool(getattr(layer, "inputs", None))


def is_builtin(operation_type: type) -> bool:
    """Whether a layer or operation class is from Keras or `caffe_layers`, and runs no user code."""
    return is_builtin_module(operation_type.__module__) and operation_type is not layers.Lambda


def is_builtin_module(module_name: str) -> bool:
    """Whether a module is part of Keras, or is `trainer.caffe_layers`."""
    return module_name.partition(".")[0] == "keras" or module_name == "trainer.caffe_layers"


def list_leaf_layers(model: keras.Model) -> list[keras.Layer]:
    """List a graph model's layers, expanding nested graph models. Any other model is one leaf."""
    if not is_graph_model(model):
        return [model]
    return [leaf for layer in model.layers for leaf in list_leaf_layers(layer)]


def flatten_submodels(model: keras.Model) -> list[keras.Layer]:
    """List a model's layers, expanding every nested model; a subclassed one in creation order."""
    return [
        leaf
        for layer in model.layers
        for leaf in (flatten_submodels(layer) if isinstance(layer, keras.Model) else [layer])
    ]


def find_weight_owners(model: keras.Model) -> list[tuple[keras.Layer, list[keras.Variable]]]:
    """List each layer, at any depth, that directly holds weights, with those weights."""

    def list_layers_preorder(layer: keras.Layer) -> list[keras.Layer]:
        is_model = isinstance(layer, keras.Model)
        children = layer.layers if is_model else keras_compat.list_child_layers(layer)
        return [layer, *(nested for child in children for nested in list_layers_preorder(child))]

    unique_layers = {id(layer): layer for layer in list_layers_preorder(model)}.values()
    owners = ((layer, keras_compat.list_direct_weights(layer)) for layer in unique_layers)
    return [(layer, weights) for layer, weights in owners if weights]


def list_all_layers(model: keras.Model) -> list[keras.Layer]:
    """List the model and every layer in it, at any depth."""
    return keras_compat.flatten_layers(model)


def list_operations(model: keras.Model) -> list[keras.Operation]:
    """List the result of `list_all_layers`, and then the `keras.ops` operations between layers."""
    all_layers = list_all_layers(model)
    operations = (item for layer in all_layers for item in getattr(layer, "operations", ()))
    return [*all_layers, *(item for item in operations if not isinstance(item, keras.Layer))]


def refresh_weight_copies(model: keras.Model) -> None:
    """Update the copies of their weights that Normalization layers use. Call after assigning."""
    for layer in list_all_layers(model):
        if isinstance(layer, layers.Normalization):
            layer.finalize_state()


def find_random_layers(layer: keras.Layer) -> list[keras.Layer]:
    """List the built-in random layers in `layer` that treat each sample independently."""
    if isinstance(layer, keras.Model) or not type(layer).__module__.startswith("keras."):
        children = keras_compat.list_child_layers(layer)
        return [random_layer for child in children for random_layer in find_random_layers(child)]
    is_per_sample = isinstance(layer, _NOISE_LAYERS) or type(layer).__name__.startswith("Random")
    return [layer] if is_per_sample else []
