"""The registry of built-in transforms, which a run's record can name without the user's code."""

from collections.abc import Mapping
from typing import Any

from trainer.data.transforms.base import Transform

_BUILTIN_TRANSFORMS: dict[str, type[Transform]] = {}


def register_transform[TransformClass: type[Transform]](cls: TransformClass) -> TransformClass:
    """Class decorator that registers a built-in transform under its class name."""
    _BUILTIN_TRANSFORMS[cls.__name__] = cls
    return cls


def is_builtin_transform(transform: Transform) -> bool:
    """Return whether the exact class of `transform` is registered. A user's subclass is not."""
    return type(transform) in _BUILTIN_TRANSFORMS.values()


def has_builtin_name_conflict(transform: Transform) -> bool:
    """Return whether `transform` is a user's class with the name of a built-in one."""
    return type(transform).__name__ in _BUILTIN_TRANSFORMS and not is_builtin_transform(transform)


def deserialize_transform(config: Mapping[str, Any]) -> Transform | None:
    """Create a built-in transform from its entry in a run's record.

    Args:
        config: The class name as `type`, and the fields. `own` marks a name conflict.

    Returns:
        The transform, or None if its class is the user's.

    Raises:
        TypeError: The fields are not those of the class.
    """
    cls = _BUILTIN_TRANSFORMS.get(config["type"])
    if cls is None or config.get("own"):
        return None
    return cls(**{name: value for name, value in config.items() if name != "type"})
