"""Executes a recipe file, with the local modules that it imports from its own directory."""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import keras

from datatools.utils.environment import StrPath
from trainer.config.recipe import Recipe
from trainer.config.recipe_files import RECIPE_MODULE_NAME, RecipeFile, find_recipe_file
from trainer.errors import RecipeError
from trainer.models import dtype_policies

# What the previous recipe added to `sys.path` and `sys.modules`. Another recipe, or an edited
# one, must not import these from the cache.
_added_path_entries: list[str] = []
_added_module_names: list[str] = []


def load(recipe: StrPath) -> Recipe:
    """Execute a recipe file, and return its Recipe.

    Args:
        recipe: The path of a Python file, or the name of a shipped recipe.

    Raises:
        RecipeError: The file is missing, is a Caffe solver, or defines no valid `recipe`.
    """
    if (recipe_file := find_recipe_file(recipe)).is_solver:
        raise RecipeError(f"{recipe} is not a Python file; pass a solver directly to trainer.run")
    with track_local_imports(recipe_file):
        return execute_recipe_file(recipe_file)


def execute_recipe_file(recipe_file: RecipeFile) -> Recipe:
    """Execute a Python file, and return its `recipe`. Call it within `track_local_imports`.

    Raises:
        RecipeError: The file defines no valid `recipe`.
    """
    module = ModuleType(RECIPE_MODULE_NAME)
    module.__file__ = str(recipe_file.path)
    # An initializer at module level takes its seed now, before the run's seed is known.
    keras.utils.set_random_seed(0)
    sys.modules[RECIPE_MODULE_NAME] = module
    try:
        with dtype_policies.scope_policy() as policies:
            code = compile(recipe_file.source, recipe_file.path, "exec", dont_inherit=True)
            exec(code, module.__dict__)
    finally:
        del sys.modules[RECIPE_MODULE_NAME]
    if not isinstance(recipe := getattr(module, "recipe", None), Recipe):
        raise RecipeError(f"{recipe_file.path} must set `recipe = Recipe(...)`")
    return replace(recipe, _dtype_policy=policies[0]) if policies else recipe


@contextmanager
def track_local_imports(recipe_file: RecipeFile) -> Iterator[dict[str, bytes]]:
    """Make a recipe's directory importable, and record what the block imports from it.

    Yields:
        A dict that, after the block, has the result of `read_local_imports`.
    """
    while _added_module_names:
        sys.modules.pop(_added_module_names.pop(), None)
    sys.path[:] = [entry for entry in sys.path if entry not in _added_path_entries]
    directories = _list_import_directories(recipe_file)
    _added_path_entries[:] = [entry for entry in map(str, directories) if entry not in sys.path]
    # A run's copies come first. The recipe's directory comes last, and so shadows no library.
    for entry in _added_path_entries:
        sys.path.insert(len(sys.path) if entry == str(recipe_file.path.parent) else 0, entry)
    importlib.invalidate_caches()
    preloaded_names, sources = set(sys.modules), dict[str, bytes]()
    # A .pyc file goes stale unnoticed if its source is edited within the same second.
    previous_flag, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield sources
    finally:
        sys.dont_write_bytecode = previous_flag
        new_names = sys.modules.keys() - preloaded_names
        local_names = sorted(n for n in new_names if _find_local_module_file(n, directories))
        _added_module_names.extend(local_names)
        sources |= read_local_imports(recipe_file, local_names)


def read_local_imports(
    recipe_file: RecipeFile, extra_module_names: Sequence[str] = ()
) -> dict[str, bytes]:
    """Read the loaded local modules that a recipe imports, directly or indirectly.

    Import statements are followed, because the calling program may have loaded a module first.

    Args:
        recipe_file: The recipe.
        extra_module_names: Modules to include even if no import statement names them.

    Returns:
        Each module's source, by its path relative to the recipe's directory.
    """
    directories = _list_import_directories(recipe_file)
    sources: dict[str, bytes] = {}
    pending_names = [*extra_module_names, *_list_imported_names(recipe_file.source, "")]
    while pending_names:
        name = pending_names.pop()
        if name not in sys.modules or not (paths := _find_local_module_file(name, directories)):
            continue
        relative_path, path = paths
        if relative_path not in sources:
            sources[relative_path] = source = path.read_bytes()
            pending_names += _list_imported_names(source, sys.modules[name].__package__ or "")
    return dict(sorted(sources.items()))


def _list_import_directories(recipe_file: RecipeFile) -> list[Path]:
    directories = recipe_file.imports_directory, recipe_file.path.parent
    return [directory.absolute() for directory in directories if directory]


def _list_imported_names(source: bytes, package: str) -> list[str]:
    """Return the modules that the import statements in `source` may load, and their parents."""
    names = []
    with suppress(SyntaxError, ImportError):  # executing the source reports these
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{base}.{alias.name}" for alias in node.names]
    return [name.rsplit(".", n)[0] for name in names for n in range(name.count(".") + 1)]


def _find_local_module_file(module_name: str, directories: list[Path]) -> tuple[str, Path] | None:
    """Return a loaded module's relative and absolute path, if it is in one of `directories`."""
    path = Path(getattr(sys.modules[module_name], "__dict__", {}).get("__file__") or "")
    top_level_name = module_name.partition(".")[0]
    if top_level_name in ("trainer", "datatools") or path.suffix != ".py":
        return None
    for directory in directories:
        if (
            path.is_relative_to(directory / top_level_name)
            or path == directory / f"{module_name}.py"
        ):
            return path.relative_to(directory).as_posix(), path
    return None
