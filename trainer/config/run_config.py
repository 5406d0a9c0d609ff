"""The arguments of a run, as a picklable value that can be sent to a subprocess."""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datatools.utils.environment import StrPath
from trainer.config.recipe_files import RecipeFile, find_recipe_file
from trainer.errors import RecipeError
from trainer.runs.directory import IMPORTS_DIRECTORY, get_recipe_copy_path
from trainer.utils.source_digests import get_cell_sources

if TYPE_CHECKING:
    from trainer.config.recipe import Recipe
    from trainer.runs.record import Run
    from trainer.runs.schema import Trace


@dataclass(frozen=True)
class RunConfig:
    """What to train, and where. `recipe_file` is executed unless `recipe` is given."""

    recipe_file: RecipeFile | None
    recipe: Recipe | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    output_directory: Path | None = None
    precision: str = "auto"
    tuning: str = "auto"
    data_location: str | None = None  # the user's `--data` for the data of `stored_run`
    recompute_fingerprints: bool = False  # whether to hash the records instead of the manifest's
    stored_run: Run | None = None  # the run to continue or to repeat
    is_stored_recipe: bool = False  # whether `recipe_file` is the copy in `stored_run`
    from_start: bool = False  # whether to train from step 0 even if `stored_run` has checkpoints
    reference: Trace | None = None  # the trace that `reproduce` compares with
    retain_engine: bool = False  # whether a similar run follows in this process
    # The calling program's state, which a subprocess lacks.
    global_policy: str = "float32"
    cell_sources: dict[str, str] = field(default_factory=dict)


def build_run_config(recipe: Recipe | StrPath, overrides: dict[str, Any]) -> RunConfig:
    """Return the config that trains a recipe.

    Args:
        recipe: As for `resolve_recipe`.
        overrides: The result of `merge_overrides`.
    """
    keras = sys.modules.get("keras")
    policy = keras.config.dtype_policy().name if keras else "float32"
    recipe_file, recipe_object = resolve_recipe(recipe)
    cell_sources = {} if recipe_object is None else get_cell_sources()
    return RunConfig(
        recipe_file, recipe_object, overrides, global_policy=policy, cell_sources=cell_sources
    )


def build_stored_run_config(run: Run, data: StrPath | None = None) -> RunConfig:
    """Return the config that continues or repeats a stored run, from its copy of the recipe.

    Args:
        run: The stored run.
        data: The current location of its data, or None to search for it.

    Raises:
        RecipeError: The run has no recipe file.
    """
    from trainer.runs.locations import list_locations  # it imports NumPy, which `--help` must not

    if run.recipe_file is None:
        raise RecipeError(f"{run.path} was made from a recipe in a script, and has no copy of it")
    recorded_path = Path(run.recipe_file)
    path = next(list_locations(recorded_path, run), recorded_path)
    source = get_recipe_copy_path(run).read_bytes()
    return RunConfig(
        RecipeFile(path, source, run.path / IMPORTS_DIRECTORY),
        overrides=run.overrides,
        output_directory=run.path,
        data_location=merge_overrides(None, data=data).get("data"),
        stored_run=run,
        is_stored_recipe=True,
    )


def resolve_recipe(recipe: Recipe | StrPath) -> tuple[RecipeFile | None, Recipe | None]:
    """Resolve a Recipe, a file's path or a shipped recipe's name.

    Returns:
        The recipe's file, if it has one, and the Recipe, if one was passed.

    Raises:
        RecipeError: `recipe` is none of those.
    """
    if isinstance(recipe, str | os.PathLike):
        return find_recipe_file(recipe), None
    if not hasattr(recipe, "model"):
        raise RecipeError(f"expected a Recipe, a file or a shipped recipe's name, not {recipe!r}")
    # A recipe imported from a module can be resumed from a copy of that module. A script cannot
    # be used so, because loading it would start training again.
    module = sys.modules.get(getattr(recipe.model, "__module__", ""))
    if module and module.__name__ != "__main__" and getattr(module, "recipe", None) is recipe:
        return find_recipe_file(module.__file__) if module.__file__ else None, recipe
    return None, recipe


def merge_overrides(overrides: Mapping[str, Any] | None, **options: Any) -> dict[str, Any]:
    """Merge `--set` overrides and named options into the JSON values that a run records.

    Args:
        overrides: Values by dotted key.
        **options: Options such as `steps`. Those that are None are left out.

    Raises:
        RecipeError: A key is in both, `steps` and `epochs` are both set, or a value is not JSON.
    """
    merged = {key: value for key, value in options.items() if value is not None}
    if duplicate_keys := merged.keys() & (overrides or {}):
        raise RecipeError(f"{duplicate_keys.pop()} is given twice")
    merged.update(overrides or {})
    if "steps" in merged and "epochs" in merged:
        raise RecipeError("give either steps or epochs, and not both")
    json_values: dict[str, Any] = json.loads(json.dumps(merged, default=_encode_override_value))
    return json_values


def _encode_override_value(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return str(Path(value).absolute())
    if hasattr(value, "tolist"):
        return value.tolist()
    raise RecipeError(
        f"the override value {value!r} is not JSON-serializable; "
        "use dataclasses.replace on the recipe"
    )
