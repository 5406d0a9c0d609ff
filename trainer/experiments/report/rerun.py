"""Reconstructs the `trainer run` command line that repeats a stored run."""

import shlex
from contextlib import suppress
from pathlib import Path

from datatools.download import catalog
from datatools.errors import DataError
from trainer.config import recipe_files
from trainer.experiments.starting_weights import find_weights_source
from trainer.runs.directory import get_recipe_copy_path
from trainer.runs.locations import find_dataset
from trainer.runs.record import Run

_OVERRIDES_WITH_OPTIONS = ("data", "steps", "epochs", "seed", "weights")


def format_rerun_command(run: Run) -> str | None:
    """Return a shell command that trains `run` again, or None if it has no recipe file."""
    if run.recipe_file is None:
        return None
    copy_path, recipe_name = get_recipe_copy_path(run), Path(run.recipe_file).stem
    shipped_path = recipe_files.list_shipped_recipes().get(recipe_name)
    is_shipped = (
        shipped_path and copy_path.exists() and shipped_path.read_bytes() == copy_path.read_bytes()
    )
    arguments = ["trainer", "run", recipe_name if is_shipped else str(copy_path)]
    for key, value in (run.overrides | _locate_inputs(run)).items():
        has_option = key in _OVERRIDES_WITH_OPTIONS
        arguments.append(f"--{key}={value}" if has_option else f"--set={key}={value!r}")
    engine = run.engine
    if engine.name == "jax":
        arguments.append("--engine=jax")
    if (replica_count := engine.replicas * engine.workers) > 1:
        arguments.append(f"--replicas={replica_count}")
    if engine.tuning != engine.device:
        arguments.append(f"--tuning={engine.tuning}")
    return shlex.join([*arguments, f"--device={engine.device}", f"--precision={engine.precision}"])


def _locate_inputs(run: Run) -> dict[str, str]:
    """Return overrides with the current absolute paths of the run's data and starting weights."""
    if run.is_solver:
        return {}
    recipe, overrides = run.python_recipe, {}
    if not catalog.find_entry(recipe.data):
        with suppress(DataError):
            overrides["data"] = find_dataset(run).location
    if recipe.weights:
        digest = run.data.fingerprints.get("weights", "")
        overrides["weights"] = str(find_weights_source(Path(recipe.weights), digest, run))
    return overrides
