"""Opens the data set of a Python recipe's run, and describes it for the run's record."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from datatools.conversion.resolver import resolve_dataset
from datatools.core.manifest import PREPROCESSING_FIELDS
from datatools.errors import DataError
from datatools.storage.dataset import Dataset, Records
from datatools.utils.environment import StrPath
from trainer.config.data_scaling import resolve_conversion_size
from trainer.config.recipe import Recipe
from trainer.config.run_config import RunConfig
from trainer.data.datasets import Samples
from trainer.runs.locations import find_dataset

_RECORDED_MANIFEST_FIELDS = (
    *("name", "shape", "channels", "classes", "mean", "std", "resize"),
    *PREPROCESSING_FIELDS,
    *("source", "verified"),
)


_shared_datasets: ContextVar[dict[tuple[str, int | None], Dataset] | None] = ContextVar(
    "shared_datasets", default=None
)


@dataclass(frozen=True)
class _SharedDataset(Dataset):
    """A data set that reads each split once."""

    _records_by_split: dict[str, Records] = field(default_factory=dict, compare=False)

    def records(self, split: str) -> Records:
        if split not in self._records_by_split:
            self._records_by_split[split] = super().records(split)
        return self._records_by_split[split]


@contextmanager
def share_datasets() -> Iterator[None]:
    """Within the block, consecutive runs on the same data locate it and read it only once."""
    token = _shared_datasets.set({})
    try:
        yield
    finally:
        _shared_datasets.reset(token)


def open_run_dataset(recipe: Recipe, config: RunConfig) -> Dataset:
    """Open the data that `config` names, or else that of its stored run or of `recipe`.

    Raises:
        DataError: The data is missing or invalid.
    """
    dataset = _locate_dataset(recipe, config)
    return _recompute_fingerprints(dataset) if config.recompute_fingerprints else dataset


def describe_dataset(
    dataset: Dataset, samples: Samples, weight_digests: dict[str, str]
) -> dict[str, Any]:
    """Return the `data` section of `run.json`. `weight_digests` join the splits' fingerprints."""
    manifest = dataset.manifest.to_json()
    fingerprints = {name: split.fingerprint for name, split in dataset.manifest.splits.items()}
    return {
        "location": dataset.location,
        **{key: manifest[key] for key in _RECORDED_MANIFEST_FIELDS},
        "target": json.loads(json.dumps(asdict(dataset.manifest.target))),  # with lists
        "fingerprints": fingerprints | weight_digests,
        "dtype": samples.read_samples(np.arange(1))["image"].dtype.name,
        "mean_sha256": hashlib.sha256(dataset.read_mean_image().tobytes()).hexdigest(),
    }


def _locate_dataset(recipe: Recipe, config: RunConfig) -> Dataset:
    def resolve_location(location: StrPath) -> Dataset:
        return _resolve_shared_dataset(location, resolve_conversion_size(recipe))

    if config.data_location:
        return resolve_location(config.data_location)
    if not (config.stored_run and config.is_stored_recipe):
        return resolve_location(recipe.data)
    try:
        return find_dataset(config.stored_run)
    except DataError as error:
        # This converts image files again. If a split has changed, the comparison with the stored
        # run then names it.
        for location in (config.stored_run.dataset.location, recipe.data):
            with suppress(DataError):
                return resolve_location(location)
        raise error from None


def _resolve_shared_dataset(location: StrPath, image_size: int | None) -> Dataset:
    if (datasets := _shared_datasets.get()) is None:
        return resolve_dataset(location, image_size=image_size)
    if (key := (str(location), image_size)) not in datasets:
        datasets.clear()  # Only one is retained, which bounds the memory.
        dataset = resolve_dataset(location, image_size=image_size)
        datasets[key] = _SharedDataset(dataset.path, dataset.manifest, dataset.in_place)
    return datasets[key]


def _recompute_fingerprints(dataset: Dataset) -> Dataset:
    """Return `dataset` with the fingerprints of its current records, in place of the manifest's."""
    splits = {
        name: replace(split, fingerprint=Records(dataset.get_lmdb_path(name), None).fingerprint)
        for name, split in dataset.manifest.splits.items()
    }
    return replace(dataset, manifest=replace(dataset.manifest, splits=splits))
