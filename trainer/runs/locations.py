"""Locates a run's data and other inputs after the project has been moved."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from datatools.conversion.resolver import resolve_dataset
from datatools.core.manifest import MANIFEST_FILENAME
from datatools.download import catalog
from datatools.errors import DataError
from datatools.formats.lmdb_reader import is_lmdb
from datatools.sources import specs
from datatools.storage.dataset import Dataset
from datatools.utils.environment import get_data_root
from trainer.runs.record import Run


@dataclass(frozen=True)
class Relocation:
    """The hypothesis that the directory `source` has been moved to `destination`."""

    source: Path
    destination: Path

    def apply(self, path: Path) -> Path:
        """Return `path` after the move. A path outside `source` is unchanged."""
        if not path.is_relative_to(self.source):
            return path
        return self.destination / path.relative_to(self.source)


def list_relocations(
    recorded_path: Path, run: Run, search_roots: Sequence[Path] = ()
) -> Iterator[Relocation]:
    """Yield each relocation after which `recorded_path` exists. The caller verifies its content.

    The candidates are `search_roots` themselves, the unchanged path, and then each suffix of the
    path under `search_roots`, the run's ancestors, the working directory and the data root.
    """
    directories = [*search_roots, *run.path.resolve().parents, Path.cwd(), get_data_root()]
    candidates = [Relocation(recorded_path, root) for root in (*search_roots, recorded_path)]
    candidates += [
        Relocation(ancestor, directory)
        for directory in directories
        for ancestor in reversed(recorded_path.parents)
    ]
    seen_paths = set()
    for relocation in candidates:
        path = relocation.apply(recorded_path)
        with suppress(OSError):
            if path.exists() and path.resolve() not in seen_paths:
                seen_paths.add(path.resolve())
                yield relocation


def list_locations(recorded_path: Path, run: Run) -> Iterator[Path]:
    """Yield the existing paths that `recorded_path` may have moved to, starting with itself."""
    return (relocation.apply(recorded_path) for relocation in list_relocations(recorded_path, run))


def list_data_locations(run: Run, recorded_location: str) -> Iterator[specs.SplitPaths]:
    """Yield the stored data sets and LMDBs that a recorded `--data` value may refer to now."""
    recorded_paths = specs.parse_source_spec(recorded_location)
    for relocation in list_relocations(next(iter(recorded_paths.values())), run):
        paths = {split: relocation.apply(path) for split, path in recorded_paths.items()}
        if all(map(_is_dataset_or_lmdb, paths.values())):
            yield paths


def find_dataset(run: Run, split: str | None = None) -> Dataset:
    """Open the data that a Python recipe's run was trained on, identified by its fingerprints.

    Args:
        run: The run.
        split: If no data set has all of the run's records, accept one that has this split's.

    Raises:
        DataError: The data is missing, or its records have changed.
    """
    expected = {k: v for k, v in run.data.fingerprints.items() if not k.startswith("weights")}
    changed_datasets, errors = [], []
    for location in list_data_locations(run, run.dataset.location):
        try:
            dataset = resolve_dataset(specs.format_absolute_spec(location))
        except DataError as error:
            errors.append(str(error))
            continue
        if _get_fingerprints(dataset) == expected:
            return dataset
        changed_datasets.append(dataset)
    for dataset in changed_datasets:
        if split and split in expected and _get_fingerprints(dataset).get(split) == expected[split]:
            return dataset
    if catalog.find_entry(run.python_recipe.data) and not changed_datasets:
        dataset = resolve_dataset(run.python_recipe.data)
        if _get_fingerprints(dataset) == expected:
            return dataset
        changed_datasets.append(dataset)
    for dataset in changed_datasets:
        errors.append(f"{dataset.path} has changed since {run.path} was trained")
    errors.append(f"the data of {run.path} is no longer at {run.dataset.location}")
    raise DataError(f"{errors[0]}. Name the data with --data.")


def _get_fingerprints(dataset: Dataset) -> dict[str, str]:
    return {name: split.fingerprint for name, split in dataset.manifest.splits.items()}


def _is_dataset_or_lmdb(path: Path) -> bool:
    """Return whether `resolve_dataset` opens `path` without converting it."""
    has_manifest = (path / MANIFEST_FILENAME).is_file()
    return has_manifest or is_lmdb(path) or any(map(is_lmdb, path.glob("*")))
