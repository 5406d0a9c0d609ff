"""Finds and copies recipe files, without executing them or importing Keras."""

from dataclasses import dataclass
from pathlib import Path

from datatools.utils import filesystem
from datatools.utils.environment import StrPath
from trainer.errors import RecipeError
from trainer.runs.directory import (
    IMPORTS_DIRECTORY,
    RECIPE_FILENAME,
    RECORD_FILENAME,
    SOLVER_FILENAME,
    is_solver_path,
)

RECIPE_MODULE_NAME = "demitasse_recipe"  # the `__name__` of a recipe file while it executes
MAX_SOURCE_BYTES = 16 << 20
_PACKAGE_DIRECTORY = Path(__file__).parents[1]


@dataclass(frozen=True)
class RecipeFile:
    """A recipe or solver. `source` is read once, so a run stores the text that was executed."""

    path: Path
    source: bytes
    imports_directory: Path | None = None  # a run's copies of the recipe's local modules

    @property
    def is_solver(self) -> bool:
        return is_solver_path(self.path)


def list_shipped_recipes() -> dict[str, Path]:
    """Return the path of each shipped recipe, by name."""
    # A wheel has them inside the package, and a checkout beside it.
    if not (directory := _PACKAGE_DIRECTORY / "recipes").is_dir():
        directory = _PACKAGE_DIRECTORY.parent / "recipes"
    return {path.stem: path for path in sorted(directory.glob("*.py"))}


def find_recipe_file(name_or_path: StrPath) -> RecipeFile:
    """Read a shipped recipe by its name, or a Python file or Caffe solver by its path.

    Raises:
        RecipeError: There is no such recipe, or the file exceeds `MAX_SOURCE_BYTES`.
    """
    path, shipped_recipes = Path(name_or_path).expanduser(), list_shipped_recipes()
    if isinstance(name_or_path, str) and name_or_path in shipped_recipes:
        path = shipped_recipes[name_or_path]
    elif not filesystem.is_file(path):
        raise RecipeError(
            f'"{name_or_path}" is neither a file nor a shipped recipe '
            f"({', '.join(shipped_recipes)})"
        )
    elif path.stat().st_size > MAX_SOURCE_BYTES:
        raise RecipeError(
            f"{path} is over the limit of {MAX_SOURCE_BYTES >> 20} MiB for a recipe or solver"
        )
    path = path.absolute()
    imports_directory = path.with_name(IMPORTS_DIRECTORY) if is_run_copy(path) else None
    return RecipeFile(path, path.read_bytes(), imports_directory)


def is_run_copy(path: Path) -> bool:
    """Return whether `path` is a run's copy of its recipe or solver."""
    has_copy_name = path.name in (RECIPE_FILENAME, SOLVER_FILENAME)
    return has_copy_name and path.with_name(RECORD_FILENAME).is_file()


def new(file: StrPath, like: StrPath = "lenet") -> Path:
    """Create a recipe file as a copy of another.

    Args:
        file: The path to write, which ends in `.py`.
        like: The recipe to copy: a shipped recipe's name, or a Python file.

    Returns:
        The path of the new file.

    Raises:
        RecipeError: `file` exists or has another suffix, or `like` is not a Python recipe.
    """
    path = Path(file).expanduser()
    if is_solver_path(path):
        raise RecipeError(f"a recipe's name must end in .py, as in {path}.py")
    if path.exists():
        raise RecipeError(f"{path} exists; choose another name")
    if (template := find_recipe_file(like)).is_solver:
        raise RecipeError(f"{like} is not a Python recipe")
    filesystem.write_bytes_atomically(path, template.source)
    return path
