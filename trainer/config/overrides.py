"""A recipe as a tree of values, which is recorded as JSON and overridden by dotted keys."""

import dataclasses
import difflib
import inspect
import os
from annotationlib import Format
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Real
from typing import Any

import keras
import numpy as np

from trainer.config.recipe import BaseRecipe
from trainer.data.transforms import OMIT_DEFAULT, Transform, has_builtin_name_conflict
from trainer.errors import RecipeError
from trainer.optim.optimizers import clone_optimizer


def describe_as_json(value: Any) -> Any:
    """Return a recipe, or any value in one, as JSON. An object's name is its `type` key."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    children = {key: describe_as_json(child) for key, child in get_children(value).items()}
    if isinstance(value, list | tuple):
        return list(children.values())
    if isinstance(value, BaseRecipe | Mapping):
        return children
    if isinstance(value, Transform) and dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if field.metadata.get(OMIT_DEFAULT) and children[field.name] == field.default:
                del children[field.name]
    if isinstance(value, keras.Loss | keras.Metric):  # its default name changes with each instance
        config = value.get_config().items()
        children = {key: describe_as_json(item) for key, item in config if key != "name"}
    if isinstance(value, Transform) and has_builtin_name_conflict(value):
        children["own"] = True
    unwrapped = value.func if isinstance(value, partial) else value
    return {"type": getattr(unwrapped, "__name__", type(unwrapped).__name__), **children}


def apply_overrides[AnyRecipe: BaseRecipe](
    recipe: AnyRecipe, overrides: Mapping[str, Any]
) -> AnyRecipe:
    """Return a copy of `recipe` with `overrides` applied in order.

    Args:
        recipe: A Python recipe or a solver.
        overrides: Values by dotted key, such as `schedule.base`.

    Raises:
        RecipeError: A key does not exist, or its value is invalid.
    """
    for key, value in overrides.items():
        if key not in (valid_keys := list(_list_dotted_keys(recipe))):
            raise RecipeError(f'the recipe has no field "{key}"; {_suggest_keys(key, valid_keys)}')
        if key == "optimizer.learning_rate" and recipe.schedule is not None:
            raise RecipeError(
                "optimizer.learning_rate has no effect in a recipe with a schedule; "
                "set schedule.base instead"
            )
        if key in ("steps", "epochs"):  # either one replaces the other
            length = {key: value}
            recipe = dataclasses.replace(
                recipe, steps=length.get("steps"), epochs=length.get("epochs")
            )
        else:
            recipe = _replace_nested_value(recipe, key.split("."), value, key)
    return recipe


def _suggest_keys(unknown_key: str, valid_keys: list[str]) -> str:
    suffix = "." + unknown_key.rpartition(".")[2]
    candidates = [key for key in valid_keys if key.endswith(suffix)]
    if unknown_key.endswith(("lr", "rate")) and "schedule.base" in valid_keys:
        candidates.append("schedule.base")
    candidates += difflib.get_close_matches(unknown_key, valid_keys)
    if not candidates:
        return f"it has {', '.join(valid_keys)}"
    return f"did you mean {' or '.join(dict.fromkeys(candidates))}?"


def get_children(node: Any) -> dict[str, Any]:
    """Return a node's fields, items, optimizer configuration or default arguments, by name."""
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        fields = dataclasses.fields(node)
        return {field.name: getattr(node, field.name) for field in fields if field.repr}
    if isinstance(node, list | tuple):
        return {str(index): item for index, item in enumerate(node)}
    if isinstance(node, Mapping):
        return {str(key): item for key, item in node.items()}
    if isinstance(node, keras.Optimizer):
        return {key: item for key, item in node.get_config().items() if key != "name"}
    if inspect.isfunction(node) or isinstance(node, partial):
        # Evaluating the annotations would fail on names that only a type checker imports.
        parameters = inspect.signature(node, annotation_format=Format.STRING).parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty}
    return {}


def _list_dotted_keys(node: Any, prefix: str = "") -> Iterator[str]:
    for name, child in get_children(node).items():
        yield prefix + name
        yield from _list_dotted_keys(child, f"{prefix}{name}.")


def _replace_nested_value(node: Any, key_path: list[str], value: Any, dotted_key: str) -> Any:
    """Return a copy of `node` with `value` at `key_path`, the remainder of `dotted_key`."""
    name, *remaining_path = key_path
    children = get_children(node)
    if remaining_path:
        new_child = _replace_nested_value(children[name], remaining_path, value, dotted_key)
    else:
        new_child = _coerce_override(value, children[name], dotted_key)
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return dataclasses.replace(node, **{name: new_child})
    if isinstance(node, list | tuple):
        return type(node)((children | {name: new_child}).values())
    if isinstance(node, Mapping):
        return children | {name: new_child}
    if isinstance(node, keras.Optimizer):
        try:
            return clone_optimizer(node, type(node), **{name: new_child})
        except (ValueError, TypeError) as error:
            raise RecipeError(f"{dotted_key} cannot be {value!r}: {error}") from None
    return partial(node, **{name: new_child})


def _coerce_override(value: Any, current_value: Any, dotted_key: str) -> Any:
    """Return `value` as the type of `current_value`, or raise `RecipeError`."""
    if isinstance(current_value, bool):
        if value not in (True, False):
            raise RecipeError(f"{dotted_key} must be true or false, not {value!r}")
        return bool(value)
    if isinstance(current_value, Real) and value is not None:
        if not isinstance(value, Real):
            raise RecipeError(f"{dotted_key} must be a number, not {value!r}")
        if isinstance(current_value, float):
            return float(value)
    is_sequence_field = isinstance(current_value, list | tuple) and dotted_key != "class_weights"
    if is_sequence_field and isinstance(value, Real | str):
        return [value]
    return str(value) if dotted_key == "data" else value
