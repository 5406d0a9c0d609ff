"""Private and undocumented parts of Keras."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, wraps
from traceback import extract_tb
from typing import Any, NamedTuple
from unittest.mock import patch

import keras
import numpy as np
from keras.src.backend.common import global_state
from keras.src.legacy.saving import legacy_h5_format
from keras.src.models.functional import Functional
from keras.src.optimizers.base_optimizer import BaseOptimizer
from keras.src.random.seed_generator import GLOBAL_SEED_GENERATOR
from keras.src.saving import saving_lib
from keras.src.utils import module_utils

ITERATIONS_INDEX = 0
"""The index of the step counter in `optimizer.variables`."""

FIRST_SLOT_INDEX = 2
"""The index of the first slot in `optimizer.variables`. A weight's slots are consecutive."""

MethodOverrides = Sequence[tuple[keras.Operation, Callable[..., Any]]]
"""Pairs of a layer and the function, without a `self` parameter, that replaces its method."""

_DTYPE_POLICY_KEY = "dtype_policy"
_DISTRIBUTION_PARAMETERS = ("minval", "maxval", "mean", "stddev")


# Graphs


class TensorSource(NamedTuple):
    """A symbolic tensor is output `output_index` of call `call_index` of `operation`."""

    operation: keras.Operation
    call_index: int
    output_index: int


class OperationCall(NamedTuple):
    """The symbolic tensors of one call of a layer or operation."""

    inputs: list[keras.KerasTensor]
    outputs: list[keras.KerasTensor]


class GraphCall(NamedTuple):
    """One call in a functional model. `inputs` has the symbolic tensors among its arguments."""

    operation: keras.Operation
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[keras.KerasTensor]
    outputs: list[keras.KerasTensor]


def list_graph_calls(model: keras.Model) -> list[GraphCall]:
    """List the calls of a functional model, in the order in which it makes them."""
    nodes = (
        node for _, nodes in sorted(model._nodes_by_depth.items(), reverse=True) for node in nodes
    )
    return [
        GraphCall(x.operation, x.arguments.args, x.arguments.kwargs, x.input_tensors, x.outputs)
        for x in nodes
        if x.operation and not x.is_input
    ]


def is_functional_model(layer: object) -> bool:
    """Whether `layer` was made by `keras.Model(inputs, outputs)`, and not by a subclass."""
    return type(layer) is Functional


def get_graph_depth(model: keras.Model) -> int:
    """Return the length of the longest chain of operations in `model`, or 0 if it has no graph."""
    graph = getattr(model, "_functional", model)  # a Sequential model holds its graph there
    return max(getattr(graph, "_nodes_by_depth", ()), default=0)


def get_tensor_source(tensor: keras.KerasTensor) -> TensorSource:
    """Return the call that produced the symbolic `tensor`."""
    return TensorSource(*tensor._keras_history)


def count_operation_calls(operation: keras.Operation) -> int:
    """Return how often `operation` has been called on symbolic tensors."""
    return len(getattr(operation, "_inbound_nodes", ()))


def get_operation_call(operation: keras.Operation, call_index: int) -> OperationCall:
    """Return the inputs and outputs of one symbolic call of `operation`."""
    node = operation._inbound_nodes[call_index]
    return OperationCall(node.input_tensors, node.outputs)


def run_graph(model: keras.Model, inputs: Any, call_operation: Callable[..., Any]) -> Any:
    """Evaluate a graph model with `call_operation(operation, *args, **kwargs)` at each node.

    `inputs` and the values between nodes need not be tensors.
    """
    graph = getattr(model, "_functional", model)
    return graph._run_through_graph(inputs, operation_fn=lambda x: x, call_fn=call_operation)


def set_input_dtype(model_input: keras.KerasTensor, dtype: str) -> None:
    """Change the dtype to which a functional model casts this input."""
    model_input._dtype = model_input._keras_history.operation._dtype = dtype


# Layers and variables


def list_child_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Return the layers that `layer` holds directly, in creation order."""
    return list(layer._layers)


def flatten_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Return `layer` and every layer in it, at any depth."""
    return list(layer._flatten_layers())


def list_direct_weights(layer: keras.Layer) -> list[keras.Variable]:
    """Return the weights of `layer` without those of its children, the trainable ones first."""
    return [*layer._trainable_variables, *layer._non_trainable_variables]


def list_direct_non_trainable_weights(layer: keras.Layer) -> list[keras.Variable]:
    """Return the weights that `layer` itself created as non-trainable, such as a moving mean."""
    return list(layer._non_trainable_variables)


def build_with_variables(
    layer: keras.Layer, input_shape: Sequence[int | None], variables: Iterable[keras.Variable]
) -> None:
    """Build `layer` so that its calls of `add_weight` return `variables`, in order."""
    remaining = iter(variables)
    with override_methods("add_weight", [(layer, lambda *_, **__: next(remaining))]):
        layer.build(input_shape)


@contextmanager
def override_methods(method_name: str, overrides: MethodOverrides) -> Iterator[None]:
    """Within the block, replace the method `method_name` of each layer in `overrides`."""
    for layer, function in overrides:
        vars(layer)[method_name] = function
    try:
        yield
    finally:
        for layer, _ in overrides:
            vars(layer).pop(method_name, None)


def disable_name_scopes() -> AbstractContextManager[Any]:
    """Within the block, layers do not prefix the names of their graph operations."""
    return patch.object(keras.Layer, "_open_name_scope", lambda _: nullcontext())


def cast_variable(variable: keras.Variable, dtype: str) -> None:
    """Convert `variable` to `dtype`, in place."""
    value = keras.ops.cast(variable.value, dtype)
    variable._dtype = dtype
    variable._initialize(value)


def set_backend_variable(variable: keras.Variable, backend_variable: Any) -> None:
    """Replace the backend's variable that stores the value of `variable`."""
    variable._value = backend_variable


# Global state


def get_explicit_dtype_policy() -> keras.DTypePolicy | None:
    """Return the global dtype policy, or None if it is unset. The public getter would set one."""
    return global_state.get_global_attribute(_DTYPE_POLICY_KEY)


def intercept_dtype_policy(
    replace_policy: Callable[[keras.DTypePolicy | None], keras.DTypePolicy],
) -> AbstractContextManager[Any]:
    """Within the block, each read of the global dtype policy gets `replace_policy(policy)`."""
    get_attribute = global_state.get_global_attribute

    def get_intercepted_attribute(key: str, *args: Any, **kwargs: Any) -> Any:
        value = get_attribute(key, *args, **kwargs)
        return replace_policy(value) if key == _DTYPE_POLICY_KEY else value

    return patch.object(global_state, "get_global_attribute", get_intercepted_attribute)


def swap_global_seed_generator(
    generator: keras.random.SeedGenerator | None,
) -> keras.random.SeedGenerator | None:
    """Set this thread's generator for `keras.random` calls with no seed; return the previous."""
    previous = global_state.get_global_attribute(GLOBAL_SEED_GENERATOR)
    global_state.set_global_attribute(GLOBAL_SEED_GENERATOR, generator)
    return previous


def list_seed_states(model: keras.Model) -> list[keras.Variable]:
    """Return the state of each `SeedGenerator` in `model`."""
    return [variable for variable in model.variables if variable.name == "seed_generator_state"]


def cache_tensorflow_availability() -> None:
    """Make Keras check now whether TensorFlow can be imported. It checks once per process."""
    _ = module_utils.tensorflow.available


def flatten_jax_random_sampling() -> None:
    """Make Keras's JAX backend sample a vector and reshape it, for the rest of the process.

    The values are unchanged. XLA takes seconds to compile the sampling of each kernel shape, and a
    fraction of that for a vector.
    """
    from keras.src.backend.jax import random

    for name in ("uniform", "normal", "truncated_normal"):
        setattr(random, name, _wrap_flat_sampler(getattr(random, name)))


def _wrap_flat_sampler(sample: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(sample)
    def sample_and_reshape(shape: Any, *args: Any, **kwargs: Any) -> Any:
        parameters = (*args, *(kwargs.get(name, 0) for name in _DISTRIBUTION_PARAMETERS))
        if np.ndim(shape) == 0 or any(map(np.ndim, parameters)):  # arrays broadcast to `shape`
            return sample(shape, *args, **kwargs)
        return sample((math.prod(map(int, shape)),), *args, **kwargs).reshape(shape)

    return sample_and_reshape


# Optimizers


def get_variable_index(optimizer: keras.Optimizer, variable: Any) -> int:
    """Return the index of `variable` among those that `optimizer` was built for."""
    return int(optimizer._get_variable_index(variable))


def get_adam_slots(
    optimizer: keras.optimizers.Adam, variable: Any
) -> tuple[keras.Variable, keras.Variable]:
    """Return the first and second moment estimates of `variable`."""
    index = get_variable_index(optimizer, variable)
    return optimizer._momentums[index], optimizer._velocities[index]


def get_learning_rate_source(optimizer: keras.Optimizer) -> Any:
    """Return the variable, schedule or function behind `optimizer.learning_rate`, or None."""
    return vars(optimizer).get("_learning_rate")


def get_weight_decay_exclusions(optimizer: keras.Optimizer) -> dict[str, Any]:
    """Return the state that `exclude_from_weight_decay` set, which `get_config` omits."""
    attributes = vars(optimizer).items()
    return {k: v for k, v in attributes if k.startswith("_exclude_from_weight_decay")}


def set_weight_decay_exclusions(optimizer: keras.Optimizer, exclusions: dict[str, Any]) -> None:
    """Apply the result of `get_weight_decay_exclusions` to `optimizer`."""
    vars(optimizer).update(exclusions)


def get_weight_decay_exclusion_pattern(optimizer: keras.Optimizer) -> Any:
    """Return the regular expression for the names that are excluded from decay, or None."""
    return vars(optimizer).get("_exclude_from_weight_decay_pattern")


def create_orthogonalizer() -> Callable[[Any, int], Any]:
    """Return Keras's Newton-Schulz orthogonalization, a function of (matrix, iteration_count)."""
    orthogonalize: Callable[[Any, int], Any] = keras.optimizers.Muon().zeropower_via_newtonschulz5
    return orthogonalize


class _ReplicaLocalOptimizer(keras.Optimizer):
    """The backend-neutral update. TensorFlow's would sum over the replicas, after clipping."""

    _var_key = BaseOptimizer._var_key
    _apply_weight_decay = BaseOptimizer._apply_weight_decay
    _backend_update_step = BaseOptimizer._backend_update_step
    _backend_increment_gradient_accumulators = (
        BaseOptimizer._backend_increment_gradient_accumulators
    )
    _backend_maybe_overwrite_model_variables = (
        BaseOptimizer._backend_maybe_overwrite_model_variables
    )
    _overwrite_model_variables_with_average_value = (
        BaseOptimizer._overwrite_model_variables_with_average_value
    )


def disable_cross_replica_updates(optimizer: keras.Optimizer) -> None:
    """Make an unbuilt `optimizer`, and any that it wraps, update only the current replica."""
    cls = type(optimizer)
    optimizer.__class__ = type(cls.__name__, (cls, _ReplicaLocalOptimizer), {})
    for inner_optimizer in getattr(optimizer, "optimizers", ()):
        disable_cross_replica_updates(inner_optimizer)


# HDF5 files


def cache_skipped_attributes() -> AbstractContextManager[Any]:
    """Within the block, saving reuses a lookup for which Keras creates a new layer each time."""
    return patch.object(saving_lib, "get_attr_skipset", cache(saving_lib.get_attr_skipset))


def get_hdf5_group(parent: Any, name: str) -> Any:
    """Return the `h5py.Group` `parent[name]`. Raises ValueError for a link to another file."""
    return saving_lib.safe_get_h5_group(parent, name)


def get_hdf5_dataset(group: Any, name: str) -> Any:
    """Return the `h5py.Dataset` `group[name]`. Raises ValueError for a link to another file."""
    return saving_lib.safe_get_h5_dataset(group, name)


def read_hdf5_string_list(group: Any, attribute_name: str) -> list[str]:
    """Read a list attribute of a Keras 2 file, which may be stored in numbered chunks."""
    return list(legacy_h5_format.load_attributes_from_hdf5_group(group, attribute_name))


# Metrics


def get_metric_direction(metric: keras.Metric) -> str | None:
    """Return `max` or `min`, whichever is better for `metric`, or None if Keras does not know."""
    return {"up": "max", "down": "min"}.get(getattr(metric, "_direction", None) or "")


# Errors


def is_graph_recursion_error(error: RecursionError) -> bool:
    """Whether Keras raised `error` as it traversed a graph that is too deep."""
    return any(frame.name == "_build_map_helper" for frame in extract_tb(error.__traceback__, 50))


def is_input_too_small_error(error: ValueError) -> bool:
    """Whether `error` says that a convolution's or pool's window is larger than its input."""
    return "output size would be" in str(error)


def get_load_error_reason(error: Exception) -> str:
    """Return the innermost cause in a deserialization error, as one short line."""
    return str(error).strip().rpartition("Exception encountered: ")[2].partition("\n")[0][:200]
