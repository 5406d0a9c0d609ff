"""Scopes Keras's global dtype policy, which selects a run's precision and is never saved."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras

from trainer.compat import keras as keras_compat
from trainer.errors import RecipeError
from trainer.models import graph

_HALF_DTYPES = ("float16", "bfloat16")


@contextmanager
def scope_policy(name: str | None = None) -> Iterator[list[str]]:
    """Run a block under the global policy `name`, or the current one, and then restore it.

    Yields:
        A list that, after the block, holds the name of the policy that the block left set, if any.
    """
    previous_policy = keras.config.dtype_policy()
    initial_policy = keras.dtype_policies.get(name or previous_policy.name)
    requested_names: list[str] = []
    keras.config.set_dtype_policy(initial_policy)
    try:
        yield requested_names
    finally:
        final_policy = keras_compat.get_explicit_dtype_policy()
        if final_policy and final_policy is not initial_policy:
            requested_names.append(final_policy.name)
        keras.config.set_dtype_policy(previous_policy)


@contextmanager
def pin_policy(name: str) -> Iterator[list[str]]:
    """Like `scope_policy`, but new layers get the policy `name` even if the block sets another.

    Yields:
        A list that collects the name of every policy that the block set and a layer would have got.
    """

    def get_pinned_policy(policy: keras.DTypePolicy | None) -> keras.DTypePolicy:
        if policy is not None and policy is not pinned_policy:
            requested_names.append(policy.name)
        return pinned_policy

    with scope_policy(name) as requested_names:
        pinned_policy = keras.config.dtype_policy()
        with keras_compat.intercept_dtype_policy(get_pinned_policy):
            yield requested_names


def get_precision(policy_name: str) -> str:
    """Return the value of `--precision` that is equivalent to a global policy.

    Raises:
        RecipeError: The policy has no equivalent precision.
    """
    precision = policy_name.removeprefix("mixed_")
    if precision not in ("float32", *_HALF_DTYPES):
        raise RecipeError(
            f'the global Keras dtype policy is "{policy_name}", but a run\'s precision is float32, '
            'bfloat16 or float16. Set "float32", "mixed_bfloat16" or "mixed_float16".'
        )
    return precision


def convert_to_float32(model: keras.Model) -> None:
    """Convert every 16-bit layer, weight and cast of `model` to float32, in place."""
    for operation in graph.list_operations(model):
        if not isinstance(operation, keras.Layer):
            if getattr(operation, "dtype", None) in _HALF_DTYPES:
                operation.dtype = "float32"
            continue
        if operation.compute_dtype in _HALF_DTYPES:
            operation.dtype_policy = "float32"
        # A functional model casts its inputs to the dtypes of these tensors.
        for tensor in operation.inputs if graph.is_graph_model(operation) else ():
            if tensor.dtype in _HALF_DTYPES:
                keras_compat.set_input_dtype(tensor, "float32")
    for weight in model.weights:
        if weight.dtype in _HALF_DTYPES:
            keras_compat.cast_variable(weight, "float32")
