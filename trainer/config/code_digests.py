"""Digests of what `describe_as_json` omits: a recipe's code, and the values that the code reads.

The user's functions and classes are followed through their defaults, closures and globals.
A library's are identified by name, since the run records library versions separately.
"""

import copyreg
import dataclasses
import dis
import hashlib
import inspect
import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import keras
import numpy as np

from trainer.compat.keras import get_learning_rate_source, get_weight_decay_exclusion_pattern
from trainer.config.recipe import Recipe
from trainer.config.recipe_files import RecipeFile
from trainer.config.user_code import (
    import_user_module,
    is_user_class,
    is_user_file,
    is_user_function,
    is_user_member,
)
from trainer.utils.source_digests import (
    digest_bytecode,
    digest_syntax,
    digest_value,
    list_code_objects,
)

_SCALAR_TYPES = bool | int | float | complex | bytes | None
_VARIABLE_LOAD_OPCODES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FROM_DICT_OR_DEREF")
_MAX_LIBRARY_DEPTH = 4  # of library objects inside library objects


def digest_recipe_code(
    recipe: Recipe, recipe_file: RecipeFile | None, cell_sources: Mapping[str, str]
) -> dict[str, list[str]]:
    """Digest each function, class and value that a recipe's fields refer to.

    Args:
        recipe: The recipe, before its model is built.
        recipe_file: The file that it came from, if any.
        cell_sources: The text of code that has no file, by the name that it was compiled under.

    Returns:
        Alternative digests by dotted name, such as `schedule.BASE_RATE`. A function has one of its
        bytecode and, where its source is available, one that no Python version affects.
    """
    sources: dict[str, str | bytes] = dict(cell_sources)
    if recipe_file:
        sources[str(recipe_file.path)] = recipe_file.source
    digests: dict[str, list[str]] = {}
    for field in dataclasses.fields(recipe):
        if field.repr:
            _CodeDigester(sources, digests).visit_setting(getattr(recipe, field.name), field.name)
    return digests


class _CodeDigester:
    """Traverses one recipe field, and adds an entry to `digests` for each value that it reaches."""

    def __init__(self, sources: Mapping[str, str | bytes], digests: dict[str, list[str]]) -> None:
        self._sources, self._digests = sources, digests
        self._visited: dict[int, tuple[str, Any]] = {}  # the value is kept so that its id is too
        self._source_directory = ""  # of the file whose function is being visited
        self._library_depth = 0

    def visit_setting(self, value: Any, key: str) -> None:
        """Digest the parts of a recipe's setting that `describe_as_json` does not record."""
        children: Mapping[Any, Any] = {}
        if isinstance(value, _SCALAR_TYPES | str | os.PathLike | np.generic | np.ndarray):
            return
        if isinstance(value, list | tuple):
            children = dict(enumerate(value))
        elif isinstance(value, Mapping):
            children = value
        elif isinstance(value, partial):
            self.visit_setting(value.func, key)
            if value.args:
                self._record_digest(value.args, f"{key}.args")
            children = value.keywords
        elif isinstance(value, keras.Optimizer):
            if is_user_class(type(value)):
                self._record_digest(type(value), f"{key}.{type(value).__name__}")
            children = _get_unserialized_optimizer_settings(value)
        elif dataclasses.is_dataclass(value) and not is_user_class(type(value)):
            children = {
                field.name: getattr(value, field.name) for field in dataclasses.fields(value)
            }
        else:
            self._record_digest(value, key)
        for name, child in children.items():
            self.visit_setting(child, f"{key}.{name}")

    def _record_digest(self, value: Any, key: str) -> None:
        description = self._describe_value(value, key)
        self._digests.setdefault(key, [digest_value(description)])

    def _describe_value(self, value: Any, key: str) -> Any:
        """Return `value` in plain types. User functions in it get their own digests under `key`."""
        if isinstance(value, _SCALAR_TYPES):
            return repr(value)
        if isinstance(value, str | os.PathLike):
            return self._describe_string(os.fspath(value))
        if isinstance(value, tuple):
            return self._describe_items(enumerate(value), key)
        if id(value) in self._visited:
            return "same as", self._visited[id(value)][0]
        if isinstance(value, FunctionType) and is_user_function(value):
            self._visited[id(value)] = key, value
            return self._describe_function(value, key)
        if isinstance(value, type) and is_user_class(value):
            self._visited[id(value)] = key, value
            return self._describe_class(value, key)
        # Only a cycle refers back to a value, since pickling does not preserve all sharing.
        self._visited[id(value)] = key, value
        try:
            return self._describe_object(value, key)
        finally:
            del self._visited[id(value)]

    def _describe_string(self, text: str) -> str:
        """Make a path derived from `__file__` relative, so that the project can be moved."""
        if self._source_directory and (text + os.sep).startswith(self._source_directory + os.sep):
            return "." + text.removeprefix(self._source_directory)
        return repr(text)

    def _describe_items(self, items: Any, key: str) -> list[Any]:
        return [(name, self._describe_value(item, f"{key}.{name}")) for name, item in items]

    def _describe_object(self, value: Any, key: str) -> Any:
        if isinstance(value, ModuleType):
            if not is_user_file(getattr(value, "__file__", None)):
                return value.__name__
            names = sorted(name for name in vars(value) if not name.startswith("__"))
            return self._describe_items(((name, vars(value)[name]) for name in names), key)
        if value is os.environ:
            return "environ"
        if type(value) is list:
            return "list", self._describe_items(enumerate(value), key)
        if isinstance(value, set | frozenset):
            return "set", sorted(repr(self._describe_value(item, key)) for item in value)
        if isinstance(value, dict):
            labels = (
                n if isinstance(n, str) else repr(self._describe_value(n, key)) for n in value
            )
            return "dict", self._describe_items(zip(labels, value.values(), strict=True), key)
        if inspect.isroutine(value) and hasattr(value, "__self__"):  # its class has the code
            return value.__name__, self._describe_value(value.__self__, key)
        if isinstance(value, staticmethod | classmethod):
            return self._describe_value(value.__func__, key)
        if isinstance(value, property | cached_property):
            return self._describe_value(
                value.fget if isinstance(value, property) else value.func, key
            )
        if isinstance(value, type) or inspect.isroutine(value):
            return self._describe_library_routine(value, key)
        class_description = self._describe_value(type(value), f"{key}.{type(value).__name__}")
        is_library_object = not is_user_class(type(value))
        if is_library_object and self._library_depth == _MAX_LIBRARY_DEPTH:
            return class_description
        self._library_depth += is_library_object
        try:
            return class_description, self._describe_value(_get_object_state(value), key)
        finally:
            self._library_depth -= is_library_object

    def _describe_library_routine(self, value: Any, key: str) -> Any:
        """A decorator or factory may hold the user's function, or the user's arguments."""
        package = (getattr(value, "__module__", None) or "").partition(".")[0]
        children = {}
        if isinstance(value, FunctionType) and "<locals>" in value.__qualname__:
            children = _get_closure_variables(value)
        elif not isinstance(value, type) and is_user_function(wrapped := inspect.unwrap(value)):
            return self._describe_value(wrapped, key)
        return package, getattr(value, "__name__", ""), self._describe_items(children.items(), key)

    def _describe_function(self, function: FunctionType, key: str) -> str:
        code = function.__code__
        alternatives = digest_syntax(code, self._sources), digest_bytecode(code)
        self._digests[key] = list(filter(None, alternatives))
        outer_directory, path = self._source_directory, Path(code.co_filename)
        if path.is_absolute() and path.parent != path.parent.parent:
            self._source_directory = str(path.parent)
        names = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(names, reversed(function.__defaults__ or ()), strict=False))
        attributes = {name: value for name, value in vars(function).items() if "__" not in name}
        referenced_values = (
            defaults
            | (function.__kwdefaults__ or {})
            | attributes
            | _find_referenced_values(function)
        )
        for name in sorted(referenced_values):
            self._record_digest(referenced_values[name], f"{key}.{name}")
        self._source_directory = outer_directory
        return "function"

    def _describe_class(self, cls: type, key: str) -> Any:
        members = {
            name: member for name, member in vars(cls).items() if is_user_member(name, member)
        }
        bases = [self._describe_value(base, f"{key}.{base.__name__}") for base in cls.__bases__]
        return cls.__name__, bases, self._describe_items(sorted(members.items()), key)


def _find_referenced_values(function: FunctionType) -> dict[str, Any]:
    """Return the globals, closure variables and modules that a function's code reads, by name."""
    closure = _get_closure_variables(function)
    attributes: dict[str, set[str | None]] = {}
    referenced_values: dict[str, Any] = {}
    for code in list_code_objects(function.__code__):
        instructions = (x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG")
        for instruction, next_instruction in itertools.pairwise(instructions):
            name = instruction.argval
            if instruction.opname == "IMPORT_NAME":
                referenced_values |= import_user_module(name)
            elif instruction.opname in _VARIABLE_LOAD_OPCODES and not name.startswith("__"):
                scope = closure if instruction.opname.endswith("DEREF") else function.__globals__
                if name in scope:
                    referenced_values[name] = scope[name]
                    attribute = (
                        next_instruction.argval if next_instruction.opname == "LOAD_ATTR" else None
                    )
                    attributes.setdefault(name, set()).add(attribute)
    # Of a module or an options object, only the attributes that the code reads count.
    for name, accessed_names in attributes.items():
        if type(referenced_values[name]) is list and accessed_names <= {"append", "extend"}:
            del referenced_values[name]  # the code only logs to it
        elif children := _select_accessed_attributes(referenced_values[name], accessed_names):
            del referenced_values[name]
            referenced_values |= {
                f"{name}.{attribute}": child for attribute, child in children.items()
            }
    return referenced_values


def _select_accessed_attributes(value: Any, names: set[str | None]) -> dict[str, Any]:
    namespace = getattr(value, "__dict__", {})
    if isinstance(value, ModuleType) and not is_user_file(namespace.get("__file__")):
        return {}
    if isinstance(value, type | keras.Layer) or not names <= namespace.keys():
        return {}
    return {name: namespace[name] for name in names if name and not name.startswith("__")}


def _get_closure_variables(function: FunctionType) -> dict[str, Any]:
    closure = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable is not bound yet
            closure[name] = cell.cell_contents
    return closure


def _get_unserialized_optimizer_settings(optimizer: keras.Optimizer) -> dict[str, Any]:
    """Return the settings that `get_config` omits, or records only by name."""
    children = {
        "inner_optimizer": vars(optimizer).get("inner_optimizer"),
        "exclude_from_weight_decay": get_weight_decay_exclusion_pattern(optimizer),
    }
    if not isinstance(learning_rate := get_learning_rate_source(optimizer), keras.Variable):
        children["learning_rate"] = learning_rate
    return children


def _get_object_state(value: Any) -> Any:
    """Return the state that identifies an object, excluding state that changes as it is used."""
    cls = type(value)
    if isinstance(value, keras.Layer):  # its settings are in the digest of the architecture
        return [] if value.trainable else value.get_weights()
    if isinstance(value, keras.Optimizer):
        return value.get_config() | {"name": None} | _get_unserialized_optimizer_settings(value)
    if isinstance(value, keras.Metric) and is_user_class(cls):  # its variables change in a run
        return {
            name: item
            for name, item in sorted(vars(value).items())
            if name != "name" and name[0] != "_" and not isinstance(item, keras.Variable)
        }
    if isinstance(value, keras.Loss) and is_user_class(cls):
        return dict(sorted(vars(value).items())) | {"name": None}
    if isinstance(value, np.random.Generator) and _is_unseeded_generator(value):
        return "unseeded"  # no process could match its state, so the run could never be resumed
    if hasattr(cls, "__array__"):
        with suppress(Exception):  # a symbolic tensor has no value, and each backend its own error
            array = np.asarray(value)
            content = array.tolist() if array.dtype.hasobject else _hash_array(array)
            return array.dtype.name, array.shape, content
    if cls.__module__.startswith("keras.") and hasattr(cls, "get_config"):
        return value.get_config() | {"name": None}
    if callable(value) and not is_user_class(cls) and hasattr(value, "__wrapped__"):
        return value.__wrapped__
    try:
        reduce = copyreg.dispatch_table.get(cls)
        reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # a lock, an open file or another resource, which is not a setting
        return getattr(value, "__dict__", None) if is_user_class(cls) else None
    if isinstance(reduced, str):
        return reduced
    arguments, iterators = reduced[1], reduced[3:]
    state = reduced[2] if len(reduced) > 2 else None
    if isinstance(state, dict):
        cached_names = {n for n in state if isinstance(getattr(cls, str(n), None), cached_property)}
        state = {name: state[name] for name in sorted(state, key=str) if name not in cached_names}
    items = [list(iterator) for iterator in iterators if isinstance(iterator, Iterator)]
    return {"args": [x for x in arguments if x is not cls], "state": state, "items": items}


def _is_unseeded_generator(generator: np.random.Generator) -> bool:
    """Without a seed, NumPy takes 128 bits from the operating system."""
    entropy = getattr(generator.bit_generator.seed_seq, "entropy", None)
    return isinstance(entropy, int) and entropy.bit_length() > 64


def _hash_array(array: np.ndarray[Any]) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()
