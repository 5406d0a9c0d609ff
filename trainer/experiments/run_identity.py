"""Checks that a stored run is continued with its own recipe, code and data."""

from datatools.utils.log import get_logger
from trainer.errors import RunError
from trainer.runs import diff
from trainer.runs.directory import IMPORTS_DIRECTORY, get_recipe_copy_path
from trainer.runs.record import Run
from trainer.utils.source_digests import digest_python_source

logger = get_logger(__name__)


def require_same_run(stored_run: Run, new_run: Run, recipe_source: bytes | None) -> None:
    """Check that `new_run` can continue `stored_run`, and log changes of versions and hardware.

    Args:
        stored_run: The run in the output directory.
        new_run: The record of the requested run.
        recipe_source: The text of the requested recipe or solver, if it has a file.

    Raises:
        RunError: The recipe, code, data or device options differ.
    """
    old, new = stored_run.to_json(), new_run.to_json()
    # Digests of source text depend on the Python version, so they are computed from the copies.
    old["imports"] |= _digest_import_copies(stored_run)
    if recipe_source is not None and stored_run.recipe_file:
        stored_source = get_recipe_copy_path(stored_run).read_bytes()
        old["code"] = digest_recipe_source(stored_run, stored_source)
        new["code"] = digest_recipe_source(new_run, recipe_source)
    if differences := diff.compare_runs(old, new) + diff.compare_device_options(old, new):
        raise RunError(
            f"{stored_run.path} holds a different run: {diff.format_differences(differences)}. "
            "A run is never replaced, so start the new one in another directory."
        )
    for section in ("versions", "hardware"):
        differences = diff.compare_environments(old, new, section)
        if differences and stored_run.status != "finished":
            logger.info(
                "the bits may differ from an uninterrupted run's: "
                + diff.format_differences(differences)
            )


def digest_recipe_source(run: Run, source: bytes) -> str:
    """Digest a recipe's text without its comments and layout, or a solver's without its paths."""
    if not run.is_solver:
        return digest_python_source(source)
    from trainer.caffe.solver.stored import digest_solver

    return digest_solver(source)


def _digest_import_copies(run: Run) -> dict[str, str]:
    paths = {name: run.path / IMPORTS_DIRECTORY / name for name in run.imports}
    return {
        name: digest_python_source(path.read_bytes())
        for name, path in paths.items()
        if path.is_file()
    }
