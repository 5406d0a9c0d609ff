"""A run's directory: the names of its files, and exclusive access to it."""

import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from datatools.utils import filesystem
from trainer.errors import RunError

if TYPE_CHECKING:
    from trainer.runs.record import Run

RECORD_FILENAME = "run.json"
RECIPE_FILENAME = "recipe.py"
SOLVER_FILENAME = "solver.prototxt"
IMPORTS_DIRECTORY = "imports"
FINAL_MODEL_STEM = "model"
BEST_MODEL_STEM = "best"
KERAS_SUFFIX = ".keras"
WEIGHTS_SUFFIX = ".weights.h5"
MODEL_FILENAME = FINAL_MODEL_STEM + KERAS_SUFFIX
WEIGHTS_FILENAME = FINAL_MODEL_STEM + WEIGHTS_SUFFIX
DEPLOY_FILENAME = "deploy.prototxt"
CAFFEMODEL_FILENAME = "model.caffemodel"
MEAN_IMAGE_FILENAME = "mean.npy"
ARCHITECTURE_FILENAME = "architecture.zip"
METADATA_FILENAME = "demitasse.json"  # inside an exported model
SWEEP_FILENAME = "sweep.json"
WINNER_DIRECTORY = "best"  # inside a sweep's directory
_DEFAULT_ROOT = Path("runs")


def is_solver_path(path: Path) -> bool:
    """Return whether a recipe's path denotes a Caffe solver rather than a Python file."""
    return path.suffix.lower() != ".py"


def resolve_run_directory(path: Path) -> Path:
    """Return the winner's run directory if `path` is a sweep's directory, or else `path`.

    Raises:
        RunError: The sweep has not selected a winner yet.
    """
    if not filesystem.is_file(path / SWEEP_FILENAME):
        return path
    if not (path / WINNER_DIRECTORY / RECORD_FILENAME).exists():
        raise RunError(
            f"{path} is a sweep that has no winner yet. Repeat its `trainer sweep` command to "
            "finish it, or give the directory of one of its runs."
        )
    return path / WINNER_DIRECTORY


def get_recipe_copy_path(run: Run) -> Path:
    """Return the path of the run's copy of its recipe or solver."""
    return run.path / (SOLVER_FILENAME if run.is_solver else RECIPE_FILENAME)


@contextmanager
def lock_run_directory(output_directory: Path | None, recipe_name: str) -> Iterator[Path]:
    """Lock a run's directory, and yield its path. A new one is removed if it stays empty.

    Args:
        output_directory: The directory, or None to create `runs/<recipe_name>-NNN`.
        recipe_name: The prefix of a numbered directory.

    Raises:
        DemitasseError: Another process holds the lock.
    """
    run_directory = output_directory or _create_numbered_directory(recipe_name)
    try:
        with filesystem.lock_directory(run_directory, wait=False):
            yield run_directory
    finally:
        if output_directory is None:
            with suppress(OSError):
                run_directory.rmdir()
                _DEFAULT_ROOT.rmdir()


def require_no_file_conflicts(
    run: Run, recipe_source: bytes | None, import_sources: Mapping[str, bytes]
) -> None:
    """Check that starting `run` overwrites no file.

    Args:
        run: The new run.
        recipe_source: The text of its recipe or solver. An identical copy is no conflict.
        import_sources: The text of each local module that it imports, by relative path.

    Raises:
        RunError: A file that the run would write exists.
    """
    from trainer.runs import checkpoints, metrics  # they import NumPy, which `--help` must not

    output_names = (
        MODEL_FILENAME,
        WEIGHTS_FILENAME,
        MEAN_IMAGE_FILENAME,
        DEPLOY_FILENAME,
        CAFFEMODEL_FILENAME,
        metrics.METRICS_FILENAME,
        metrics.TENSORBOARD_DIRECTORY,
        BEST_MODEL_STEM + KERAS_SUFFIX,
        BEST_MODEL_STEM + WEIGHTS_SUFFIX,
        ARCHITECTURE_FILENAME,
        checkpoints.LOSSES_FILENAME,
        checkpoints.CHECKPOINT_DIRECTORY,
        SWEEP_FILENAME,
    )
    copies = {get_recipe_copy_path(run): recipe_source} | {
        run.path / IMPORTS_DIRECTORY / name: source for name, source in import_sources.items()
    }
    conflicts = [path for name in output_names if (path := run.path / name).exists()]
    conflicts += [path for path in copies if path.exists() and path.read_bytes() != copies[path]]
    if conflicts:
        raise RunError(f"{conflicts[0]} exists and is not part of a run; choose another --out")


def _create_numbered_directory(prefix: str) -> Path:
    _DEFAULT_ROOT.mkdir(exist_ok=True)
    pattern = re.compile(re.escape(prefix) + r"-(\d+)")
    matches = (pattern.fullmatch(path.name) for path in _DEFAULT_ROOT.iterdir())
    numbers = itertools.count(1 + max((int(match[1]) for match in matches if match), default=0))
    while True:
        run_directory = _DEFAULT_ROOT / f"{prefix}-{next(numbers):03d}"
        with suppress(FileExistsError):
            run_directory.mkdir(parents=True)
            return run_directory
