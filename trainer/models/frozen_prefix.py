"""Splits a model into a prefix that training cannot change, and the rest."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras import layers

from trainer.compat import keras as keras_compat
from trainer.models import graph


class ModelSplit(NamedTuple):
    """Two models with the layers of one, which is `suffix` applied to `prefix`."""

    prefix: keras.Model
    suffix: keras.Model


class Call(NamedTuple):
    """One symbolic call of a layer or operation."""

    operation: keras.Operation
    inputs: list[keras.KerasTensor]
    outputs: list[keras.KerasTensor]


def split_frozen_prefix(model: keras.Model) -> ModelSplit | None:
    """Split `model` at the last tensor that alone connects its frozen layers to the others.

    A frozen layer is built in, has no weights that training assigns, and draws no random numbers.

    Returns:
        None if no weight is before that tensor, or `model` is not a graph with one input.
    """
    if not (graph.is_graph_model(model) and len(model.inputs) == 1):
        return None
    if all(layer.trainable for layer in graph.list_all_layers(model)):
        return None
    images, calls, outputs = trace_calls(model, _is_frozen_static_model)
    last_uses = {id(tensor): index for index, call in enumerate(calls) for tensor in call.inputs}
    last_uses |= {id(tensor): len(calls) for tensor in keras.tree.flatten(outputs)}
    live_tensors, boundary = [images], None
    for index, call in enumerate(calls):
        if not _is_frozen(call.operation):
            break
        tensors = [*live_tensors, *call.outputs]
        live_tensors = [tensor for tensor in tensors if last_uses.get(id(tensor), 0) > index]
        if len(live_tensors) == 1 and _is_static_float_tensor(live_tensors[0]):
            [boundary] = live_tensors
    if boundary is None or not (prefix := keras.Model(images, boundary)).weights:
        return None
    return ModelSplit(prefix, keras.Model(boundary, outputs))


def split_last_layer(model: keras.Model) -> tuple[keras.Model, keras.Operation]:
    """Return the last layer of a graph model, and a model that computes that layer's input."""
    images, calls, _ = trace_calls(model, _is_frozen_static_model)
    return keras.Model(images, calls[-1].inputs[0]), calls[-1].operation


def count_multiplications(model: keras.Model) -> int:
    """Estimate the multiplications for one sample, from the kernels of a prefix's layers."""
    count = 0
    for layer in graph.list_leaf_layers(model):
        output = keras_compat.get_operation_call(layer, -1).outputs[0]
        kernel_size = sum(math.prod(x.shape) for x in layer.weights if len(x.shape) > 1)
        count += kernel_size * math.prod(size or 1 for size in output.shape[1:-1])
    return count


def trace_calls(
    model: keras.Model, is_opaque: Callable[[keras.Model], bool] = lambda nested_model: False
) -> tuple[keras.KerasTensor, list[Call], Any]:
    """Call the operations of `model` and of its nested graph models on a new symbolic input.

    Args:
        model: A graph model with one input.
        is_opaque: Selects the nested models that are called as a whole.

    Returns:
        The new input, the calls in topological order, and the outputs.
    """
    calls = []

    def call_operation(operation: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        # A nested model that is called with `training=` applies it to its layers.
        has_options = len(args) != 1 or any(value is not None for value in kwargs.values())
        if graph.is_graph_model(operation) and not has_options and not is_opaque(operation):
            return run_model(operation, *args)
        outputs = operation(*args, **kwargs)
        inputs = [x for x in keras.tree.flatten((args, kwargs)) if isinstance(x, keras.KerasTensor)]
        calls.append(Call(operation, inputs, keras.tree.flatten(outputs)))
        return outputs

    def run_model(graph_model: keras.Model, inputs: Any) -> Any:
        if isinstance(graph_model, keras.Sequential):
            for layer in graph_model.layers:
                inputs = call_operation(layer, inputs)
            return inputs
        return keras_compat.run_graph(graph_model, inputs, call_operation)

    images = keras.Input(model.inputs[0].shape[1:], dtype=model.inputs[0].dtype)
    return images, calls, run_model(model, images)


def _is_frozen_static_model(model: keras.Model) -> bool:
    """Such a model is not split, and its layers already have their output shapes."""
    has_static_sides = all(None not in tensor.shape[1:-1] for tensor in model.inputs)
    return has_static_sides and _is_frozen(model)


def _is_frozen(operation: keras.Operation) -> bool:
    if not isinstance(operation, keras.Layer):
        return graph.is_builtin(type(operation))
    if keras_compat.list_seed_states(operation) or operation.trainable_weights:
        return False
    return all(map(_is_stateless_builtin, graph.list_operations(operation)))


def _is_stateless_builtin(operation: keras.Operation) -> bool:
    activation_module = getattr(getattr(operation, "activation", None), "__module__", "keras")
    return (
        graph.is_builtin(type(operation))
        and graph.is_builtin_module(activation_module)
        and not isinstance(operation, layers.Wrapper)
        and getattr(operation, "activity_regularizer", None) is None
        # A trainable layer may assign its other weights, as batch normalization does.
        and not (getattr(operation, "trainable", False) and operation.weights)
    )


def _is_static_float_tensor(tensor: keras.KerasTensor) -> bool:
    return tensor.shape[0] is None and None not in tensor.shape[1:] and "float" in tensor.dtype
