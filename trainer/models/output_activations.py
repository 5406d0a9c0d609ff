"""Determines whether a model's output is a softmax, a sigmoid or logits."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import keras
import numpy as np
from keras import activations, layers, ops
from numpy.typing import NDArray

from trainer.compat import keras as keras_compat
from trainer.models import graph

OutputActivation = Literal["softmax", "sigmoid", "linear"]

# Layers and `keras.ops` operations by class name, since Keras does not export the operations.
_SOFTMAX_OPERATIONS = {"Softmax", "Sparsemax"}
_SIGMOID_OPERATIONS = {"Sigmoid", "HardSigmoid", "SparseSigmoid"}
_LOGARITHM_OPERATIONS = {"Log", "LogSoftmax"}
_IDENTITY_OPERATIONS = {
    *("Identity", "Cast", "Copy", "ConvertToTensor", "ActivityRegularization"),
    *("Dropout", "SpatialDropout1D", "SpatialDropout2D", "AlphaDropout"),
    *("GaussianDropout", "GaussianNoise"),
}
_RESHAPE_OPERATIONS = {"Flatten", "Reshape", "Squeeze", "ExpandDims"}
_AVERAGE_POOLS = {"GlobalAveragePooling1D", "GlobalAveragePooling2D", "AveragePooling2D"}
# A softmax or a sigmoid that is composed of elementary operations has one of these.
_NORMALIZING_OPERATIONS = {"Divide", "TrueDivide", "DivideNoNan", "Reciprocal", "Exp", "Normalize"}

_SOFTMAX_FUNCTIONS = (activations.softmax, activations.sparsemax, ops.softmax, ops.sparsemax)
_SIGMOID_FUNCTIONS = (
    *(activations.sigmoid, activations.hard_sigmoid, activations.sparse_sigmoid),
    *(ops.sigmoid, ops.hard_sigmoid, ops.sparse_sigmoid),
)

# bfloat16 has 8 significant bits, and its softmax is rounded several times.
_SUM_TOLERANCE = 0.03
_PROBE_SCALES = (0.1, 1, 10, 100)

_ActivationGetter = Callable[[keras.KerasTensor], OutputActivation | None]


def find_output_activation(
    model: keras.Model, input_shape: Sequence[int] | None = None
) -> OutputActivation:
    """Read a model's output activation from its graph, or probe it where the graph is opaque.

    Args:
        model: A built model with one output, in any precision. It is not changed.
        input_shape: The H, W, C of its input, for a probe. By default, what it was built for.

    Returns:
        `softmax` for probabilities that sum to 1 over the classes, `sigmoid` for independent
        probabilities, and `linear` for all else, log-probabilities included.
    """
    graph.raise_recursion_limit()
    if graph.is_graph_model(model):
        get_activation = _make_activation_getter(model, None)
        if activation := get_activation(model.outputs[0]):
            return activation
    return _probe_activation(model, input_shape or _get_input_shape(model))


def _make_activation_getter(
    model: keras.Model, get_input_activation: Callable[[int], OutputActivation | None] | None
) -> _ActivationGetter:
    """Return a function from a tensor of `model` to its activation, or to None if it is unknown.

    For a nested model, `get_input_activation` gives the activation of each input, by index.
    """
    input_indices = {id(tensor): index for index, tensor in enumerate(model.inputs)}

    @cache
    def get_output_activation(
        operation: keras.Operation, call_index: int, output_index: int
    ) -> OutputActivation | None:
        inputs, outputs = keras_compat.get_operation_call(operation, call_index)
        if graph.is_graph_model(operation):
            get_nested_activation = _make_activation_getter(
                operation, lambda index: get_tensor_activation(inputs[index])
            )
            return get_nested_activation(operation.outputs[output_index])
        return _infer_operation_activation(
            operation, inputs, outputs[output_index], get_tensor_activation
        )

    def get_tensor_activation(tensor: keras.KerasTensor) -> OutputActivation | None:
        if id(tensor) not in input_indices:
            return get_output_activation(*keras_compat.get_tensor_source(tensor))
        return get_input_activation(input_indices[id(tensor)]) if get_input_activation else "linear"

    return get_tensor_activation


def _infer_operation_activation(
    operation: Any,
    inputs: list[keras.KerasTensor],
    output: keras.KerasTensor,
    get_activation: _ActivationGetter,
) -> OutputActivation | None:
    name, function = type(operation).__name__, getattr(operation, "activation", None)
    is_wrapper = isinstance(operation, keras.Layer) and bool(
        keras_compat.list_child_layers(operation)
    )
    if is_wrapper or not graph.is_builtin(type(operation)):
        return None
    if function in _SOFTMAX_FUNCTIONS:
        return "softmax"
    if function in _SIGMOID_FUNCTIONS or name in _SIGMOID_OPERATIONS:
        return "sigmoid"
    if name in _SOFTMAX_OPERATIONS:
        return "softmax" if operation.axis in (-1, len(output.shape) - 1) else None
    if function and not graph.is_builtin_module(getattr(function, "__module__", None) or ""):
        return None
    if getattr(operation, "weights", None) or name in _LOGARITHM_OPERATIONS:
        return "linear"
    if name in _NORMALIZING_OPERATIONS and (name == "Exp" or len(inputs) > 1 or "Div" not in name):
        return None
    input_activations = set(map(get_activation, inputs))
    if input_activations <= {"linear"}:
        return "linear"
    keeps_class_axis = output.shape[-1] == inputs[0].shape[-1]
    if len(input_activations) == 1 and (
        name in _IDENTITY_OPERATIONS
        or function is activations.linear
        or type(operation) is layers.Average
        or (name in _AVERAGE_POOLS and operation.data_format == "channels_last")
        or (name in _RESHAPE_OPERATIONS and (keeps_class_axis or input_activations == {"sigmoid"}))
    ):
        return input_activations.pop()
    return None


def _get_input_shape(model: keras.Model) -> Sequence[int]:
    inputs = getattr(model, "inputs", None)
    shape = inputs[0].shape if inputs else model.get_build_config()["input_shape"]
    return [size or 32 for size in shape[1:]]


def _probe_activation(model: keras.Model, input_shape: Sequence[int]) -> OutputActivation:
    """Run the model on noise, with its own weights and then with perturbed ones.

    The second pass distinguishes a sigmoid from a softmax or small logits, even for a zero head.
    """
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((len(_PROBE_SCALES), *input_shape), np.float32)
    images = noise * np.reshape(np.array(_PROBE_SCALES, np.float32), (-1, *[1] * len(input_shape)))

    def compute_scores(weights: list[tuple[keras.Variable, Any]]) -> NDArray[np.float32]:
        with keras.StatelessScope(weights):
            outputs = keras.tree.flatten(model(images, training=False))[0]
        scores = ops.convert_to_numpy(ops.cast(outputs, "float32")).reshape(len(images), -1)
        return np.asarray(scores[np.isfinite(scores).all(1)])  # float16 may overflow

    def perturb_weight(weight: keras.Variable) -> NDArray[Any]:
        stddev = 3 if len(weight.shape) < 2 else math.prod(weight.shape[:-1]) ** -0.5
        return np.asarray(weight.numpy() + stddev * rng.standard_normal(weight.shape, np.float32))

    scores = compute_scores([])
    if (scores < 0).any() or (scores > 1 + _SUM_TOLERANCE).any():
        return "linear"
    perturbed = compute_scores(
        [(weight, perturb_weight(weight)) for weight in model.trainable_weights]
    )
    scores = np.concatenate([scores, perturbed])
    if not scores.any():
        return "linear"
    if np.allclose(scores.sum(1), 1, rtol=0, atol=_SUM_TOLERANCE):
        return "softmax"
    return "sigmoid" if ((scores >= 0) & (scores <= 1)).all() else "linear"
