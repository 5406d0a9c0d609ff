"""Distinguishes the user's modules, classes and functions from those of installed libraries."""

import importlib
import importlib.util
import site
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import datatools
from trainer.config.recipe_files import RECIPE_MODULE_NAME

_IMMUTABLE_TYPE_FLAG = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE: the class is written in C


def import_user_module(name: str) -> dict[str, ModuleType]:
    """Import a module that a function imports only when it is called, if it is the user's."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(name.partition(".")[0])
        if spec and is_user_file(next(iter(spec.submodule_search_locations or ()), spec.origin)):
            return {name: importlib.import_module(name)}
    return {}


def is_user_member(name: str, member: Any) -> bool:
    """Return whether the user wrote a class's member, rather than Python or a decorator."""
    if isinstance(member, FunctionType) and name.startswith("__"):
        return is_user_function(member) and not name.startswith("__annotate")
    return not (name.startswith(("__", "_abc_")) or (name[0] == name[-1] == "_"))


def is_user_function(function: Any) -> bool:
    """Return whether `function` is defined in the recipe or in another of the user's files."""
    code = getattr(function, "__code__", None)
    if not isinstance(code, CodeType) or code.co_qualname.startswith("__create_fn__"):
        return False  # `dataclasses` generates those
    return function.__globals__.get("__name__") == RECIPE_MODULE_NAME or is_user_file(
        code.co_filename
    )


def is_user_class(cls: type) -> bool:
    """Return whether `cls` is defined in the recipe or in another of the user's files."""
    module = sys.modules.get(cls.__module__)
    if module is None or cls.__module__ == "__main__":
        return not cls.__flags__ & _IMMUTABLE_TYPE_FLAG
    return is_user_file(getattr(module, "__file__", None))


@cache
def is_user_file(filename: str | None) -> bool:
    """Return whether a file, or a name such as `<stdin>`, is outside every installed package."""
    if not filename or filename in ("built-in", "frozen") or filename.startswith("<frozen"):
        return False
    library_directories: list[str | Path] = [
        *map(sysconfig.get_path, ("stdlib", "platstdlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[1],
        Path(datatools.__file__).parent,
    ]
    path = Path(filename).resolve()
    if any(path.is_relative_to(Path(directory).resolve()) for directory in library_directories):
        return False
    return not _is_installed_on_path(path)


def _is_installed_on_path(path: Path) -> bool:
    """Return whether `pip install --target`, or a cluster's module system, installed a file."""
    roots = [root for entry in sys.path if path.is_relative_to(root := Path(entry).resolve())]
    return any(
        f"\n{path.relative_to(root).as_posix()},".encode() in b"\n" + record.read_bytes()
        for root in roots
        for record in root.glob("*.dist-info/RECORD")
    )
