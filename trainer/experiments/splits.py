"""Opens the splits that a Python recipe trains on and evaluates."""

import numpy as np

from datatools.storage.dataset import Dataset, Records
from datatools.utils.formatting import pluralize
from datatools.utils.log import get_logger
from trainer.config.recipe import Recipe
from trainer.data.datasets import LabelledImages
from trainer.data.folds import split_fold
from trainer.data.holdout import split_validation
from trainer.data.samplers import Indices
from trainer.errors import RecipeError
from trainer.runs.record import Run
from trainer.runs.schema import Trace

logger = get_logger(__name__)


def open_splits(
    recipe: Recipe, dataset: Dataset, stored_run: Run | None, reference: Trace | None
) -> dict[str, LabelledImages]:
    """Return those of train, val and test that exist or are held out, in that order.

    With `folds`, one fold of the training split replaces any val split. Without `eval_test`, the
    test split is not opened.

    Args:
        recipe: The recipe.
        dataset: The data to train on, in place of `recipe.data`.
        stored_run: The run to continue or repeat, whose hold-out is reused.
        reference: The trace that `reproduce` compares with, used if `stored_run` is None.

    Raises:
        RecipeError: The training split is too small for `validation` or `folds`, or `fold` is set
            without `folds`.
    """
    if recipe.fold and not recipe.folds:
        raise RecipeError(f"fold={recipe.fold} needs the number of folds; set folds too")
    stored_names = dataset.manifest.splits
    records = dataset.records("train")
    splits = {"train": _select_all_records(records)}
    if recipe.folds or (recipe.validation and "val" not in stored_names):
        train_indices, val_indices = _hold_out(recipe, dataset, records, stored_run, reference)
        splits["train"] = LabelledImages(records, train_indices)
        splits["val"] = LabelledImages(records, val_indices)
    elif "val" in stored_names:
        splits["val"] = _select_all_records(dataset.records("val"))
    if recipe.eval_test and "test" in stored_names:
        splits["test"] = _select_all_records(dataset.records("test"))
    elif recipe.eval_test:
        logger.info(
            f"{dataset.manifest.name} has no test split, {_describe_validation(dataset, splits)}"
        )
    return splits


def _describe_validation(dataset: Dataset, splits: dict[str, LabelledImages]) -> str:
    """Return the end of the message for data without a test split."""
    if (validation := splits.get("val")) is None:
        return "and the recipe holds no records out for validation, so nothing is evaluated"
    records = pluralize(len(validation), "record")
    if not dataset.manifest.target.is_class:
        return f"so validation performance is reported, on {records}"
    train_class_count, class_count = (
        len(np.unique(split.records.labels[split.record_indices]))
        for split in (splits["train"], validation)
    )
    if class_count < train_class_count:
        records += f" from only {class_count:,} of the {train_class_count:,} classes"
    return f"so validation accuracy is reported, on {records}"


def _select_all_records(records: Records) -> LabelledImages:
    return LabelledImages(records, np.arange(len(records)))


def _hold_out(
    recipe: Recipe,
    dataset: Dataset,
    records: Records,
    stored_run: Run | None,
    reference: Trace | None,
) -> tuple[Indices, Indices]:
    # A run stores its fold as it does any hold-out.
    if recipe.folds and not (stored_run or reference):
        return split_fold(dataset, records.labels, recipe.fold, recipe.folds)
    train_indices, val_indices = split_validation(
        dataset, records.labels, recipe.validation, stored_run, reference
    )
    if not train_indices.size or not val_indices.size:
        raise RecipeError(
            f"validation={recipe.validation:g} cannot split {len(records)} records in two"
        )
    return train_indices, val_indices
