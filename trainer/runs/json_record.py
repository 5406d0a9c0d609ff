"""Typed records that are read from JSON with cattrs, and errors that name the invalid key."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self, get_origin

if TYPE_CHECKING:
    from cattrs import Converter

type JsonObject = dict[str, Any]
type _StructureHook = Callable[[Any, Any], Any]


@dataclass(frozen=True, eq=False)
class JsonRecord(dict[str, Any]):
    """A frozen dataclass that is also the JSON object that it is stored as.

    The attributes are the typed fields. The items of a parsed record are exactly those of its
    JSON, including keys without a field, so users' programs can index and serialize it.
    Subclasses pass `eq=False` to `dataclass`, which keeps the comparison by items.
    """

    def __post_init__(self) -> None:
        self.update({field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def from_json(cls, value: Mapping[str, Any], key_path: str = "") -> Self:
        """Parse a JSON object; see `parse_dataclass`."""
        return parse_dataclass(cls, value, key_path)

    def with_changes(self, **changes: Any) -> Self:
        """Return a copy with `changes`. Unlike `replace`, it keeps the keys without a field."""
        return self.from_json(self | changes)


def parse_dataclass[T](cls: type[T], value: Any, key_path: str = "") -> T:
    """Build a dataclass from a JSON object. Values are checked, and never converted.

    Args:
        cls: The dataclass.
        value: The JSON object.
        key_path: The dotted key of `value` within its file, for error messages.

    Raises:
        ValueError: A key is missing or has the wrong type. The message has its dotted name.
    """
    from cattrs import BaseValidationError

    try:
        return _get_converter().structure(value, cls)
    except (BaseValidationError, TypeError) as error:
        raise ValueError(describe_parse_error(error, key_path)) from None


def get_typed_value[T](json_object: Any, key: str, expected_type: type[T]) -> T:
    """Return one value of a JSON object that has not been validated.

    Raises:
        ValueError: `json_object` is not an object, or the value is missing or has another type.
    """
    key_path = ""
    try:
        value = _require_type(json_object, dict)[key]
        key_path = key
        return _require_type(value, expected_type)
    except (KeyError, TypeError) as error:
        raise ValueError(describe_parse_error(error, key_path)) from None


def describe_parse_error(error: BaseException, key_path: str = "") -> str:
    """Return the message for an error from parsing or migrating the value at `key_path`."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
        # cattrs attaches a note with the field's name or the item's index.
        for note in getattr(error, "__notes__", ()):
            key = note.name if hasattr(note, "name") else note.index
            key_path = f"{key_path}.{key}".lstrip(".")
    if isinstance(error, KeyError):
        if key_path.rpartition(".")[2] != error.args[0]:
            key_path = f"{key_path}.{error.args[0]}".lstrip(".")
        return f'the key "{key_path}" is missing'
    if isinstance(error, _JsonTypeError):
        return f'"{key_path}" {error}' if key_path else f"its content {error}"
    return f'"{key_path}" is invalid: {error}' if key_path else str(error)


class _JsonTypeError(TypeError):
    """A value has the wrong type. `describe_parse_error` adds its key to the message."""


def _require_type[T](value: Any, expected_type: type[T]) -> T:
    # JSON has one number type, so an integer is a valid float.
    accepted_types: Any = (int, float) if expected_type is float else expected_type
    if not isinstance(value, accepted_types):
        raise _JsonTypeError(
            f"is {json.dumps(value)[:80]}, but must have the type {expected_type.__name__}"
        )
    return value  # type: ignore[no-any-return]


def _is_collection_type(annotation: Any) -> bool:
    origin: Any = get_origin(annotation)
    return origin in (list, dict)


@cache
def _get_converter() -> Converter:
    # Imported here because `--help` reads no record.
    from cattrs import Converter
    from cattrs.cols import list_structure_factory, mapping_structure_factory
    from cattrs.gen import make_dict_structure_fn

    def create_collection_hook(collection_type: Any) -> _StructureHook:
        origin = get_origin(collection_type)
        factory: Any = list_structure_factory if origin is list else mapping_structure_factory
        structure = factory(collection_type, converter)
        return lambda value, _: structure(_require_type(value, origin), collection_type)

    def create_dataclass_hook(cls: Any) -> _StructureHook:
        structure = make_dict_structure_fn(cls, converter)

        def structure_dataclass(value: Any, _: Any) -> Any:
            instance = structure(_require_type(value, dict), cls)
            if isinstance(instance, JsonRecord):
                instance.clear()
                instance.update(value)
            return instance

        return structure_dataclass

    converter = Converter()
    for scalar_type in (str, int, float, bool):
        converter.register_structure_hook(scalar_type, _require_type)
    converter.register_structure_hook_factory(_is_collection_type, create_collection_hook)
    converter.register_structure_hook_factory(is_dataclass, create_dataclass_hook)
    return converter
