"""Selects the data set, the records and the labels that `evaluate` scores."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from datatools.conversion.resolver import resolve_dataset
from datatools.core.manifest import Channels
from datatools.core.splits import require_split
from datatools.core.targets import TargetSpec
from datatools.errors import DataError
from datatools.storage.dataset import Dataset, Records
from datatools.utils.environment import StrPath
from datatools.utils.formatting import format_truncated_list
from datatools.utils.log import get_logger
from trainer.data.holdout import split_validation
from trainer.data.samplers import Indices
from trainer.inference.compatibility import is_model_dataset
from trainer.runs.locations import find_dataset

if TYPE_CHECKING:
    from trainer.inference.classifier import Classifier

logger = get_logger(__name__)

_MAX_LISTED_CLASSES = 10


def open_evaluation_dataset(
    classifier: Classifier, data: StrPath | None, split: str | None
) -> Dataset:
    """Open `data`, preprocessing any image files as in training; or else the model's own data.

    Raises:
        DataError: The data is missing, or its `split` has changed since the run.
    """
    if data is not None:
        stored_order: Channels = "gray" if classifier.shape[2] == 1 else "bgr"
        preprocessor = replace(classifier.preprocessing, channels=stored_order)
        target = TargetSpec(classifier.target_type, classifier.target_names)
        return resolve_dataset(
            data, preprocessor=preprocessor, target=None if target.is_class else target
        )
    if classifier.run and not classifier.is_caffe:
        return find_dataset(classifier.run, split or "test")
    if classifier.data is None:
        raise DataError("the model does not record its data; pass --data")
    try:
        return resolve_dataset(classifier.data)
    except DataError as error:
        raise DataError(f"{error}. Name the data with --data.") from None


def select_records(
    classifier: Classifier, dataset: Dataset, split: str | None
) -> tuple[str, Records, Indices]:
    """Select the records of a split. Those that the run held out are in "val", not in "train".

    Args:
        classifier: The model, whose run may have held out training records.
        dataset: The data set.
        split: The split's name. By default "test", or else "val", or else a lone LMDB as "all".

    Returns:
        The split's name, the stored records, and the indices of the selected ones.

    Raises:
        DataError: There is no such split.
    """
    splits, validation_fraction = dataset.manifest.splits, 0.0
    if classifier.run and "val" not in splits and is_model_dataset(classifier, dataset):
        validation_fraction = classifier.run.recipe.validation
    if split is None and "test" not in splits:
        if "val" in splits or validation_fraction:
            logger.info(
                f"{dataset.manifest.name} has no test split, so this is its validation split"
            )
            split = "val"
        elif dataset.in_place and len(splits) == 1:
            records = dataset.records(next(iter(splits)))
            return "all", records, np.arange(len(records))
        else:
            raise DataError(
                f"{dataset.manifest.name} has no test or val split; choose one with --split"
            )
    split = split or "test"
    require_split(split, [*splits, "val"] if validation_fraction else splits, dataset.path)
    if validation_fraction and split in ("train", "val"):
        records = dataset.records("train")
        train_indices, val_indices = split_validation(
            dataset, records.labels, validation_fraction, classifier.run
        )
        return split, records, val_indices if split == "val" else train_indices
    records = dataset.records(split)
    return split, records, np.arange(len(records))


def is_refitted_hold_out(classifier: Classifier, dataset: Dataset, split: str) -> bool:
    """Return whether `split` is a validation hold-out that the model trained on, with `refit`."""
    is_hold_out = split == "val" and split not in dataset.manifest.splits
    return is_hold_out and classifier.run is not None and classifier.run.recipe.refit


def require_same_target_type(classifier: Classifier, dataset: Dataset) -> None:
    """Raise a `DataError` unless `dataset` has the model's kind of target."""
    if (target_type := dataset.manifest.target.type) != classifier.target_type:
        raise DataError(
            f"the model has a {classifier.target_type} target, but {dataset.manifest.name} has a "
            f"{target_type} target. Convert the data with --target-type {classifier.target_type}."
        )


def find_model_columns(classifier: Classifier, dataset: Dataset) -> list[int]:
    """Return the index of the model's output for each tag or regression output of `dataset`.

    Raises:
        DataError: The data has a name that the model lacks, or lacks a regression output.
    """
    model_names, names = classifier.target_names, dataset.manifest.target.names
    columns = {name: index for index, name in enumerate(model_names)}
    is_incomplete = classifier.target_type == "regression" and len(names) < len(model_names)
    if is_incomplete or not columns.keys() >= set(names):
        listed_names = [name for name in names if name not in columns] or list(names)
        raise DataError(
            f"{dataset.manifest.name} has the targets "
            f"{format_truncated_list(listed_names, _MAX_LISTED_CLASSES)}, but the model's are "
            f"{format_truncated_list(list(model_names), _MAX_LISTED_CLASSES)}"
        )
    return [columns[name] for name in names]


def map_to_model_labels(
    classifier: Classifier, dataset: Dataset, dataset_labels: NDArray[np.int32]
) -> NDArray[np.int64]:
    """Convert a data set's labels to the model's, by class name, or by index if either has none.

    Raises:
        DataError: A label's class is not one of the model's.
    """
    dataset_classes, unique_labels = dataset.manifest.classes, np.unique(dataset_labels).tolist()
    is_unnamed = dataset.in_place and all(
        name == str(index) for index, name in enumerate(dataset_classes)
    )
    match_by_index = classifier.classes is None or is_unnamed
    model_labels = {
        str(index) if match_by_index else name: index
        for index, name in enumerate(classifier.class_names)
    }
    names = [str(label) if match_by_index else dataset_classes[label] for label in unique_labels]
    if unknown_names := [name for name in names if name not in model_labels]:
        raise DataError(
            f"{dataset.manifest.name} has classes that the model does not: "
            f"{format_truncated_list(unknown_names, _MAX_LISTED_CLASSES)}. "
            f"The model's are {format_truncated_list(list(model_labels), _MAX_LISTED_CLASSES)}"
        )
    lookup_table = np.array([model_labels[name] for name in names])
    return lookup_table[np.searchsorted(unique_labels, dataset_labels)]
