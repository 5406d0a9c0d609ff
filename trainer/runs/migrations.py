"""Every rule for runs, references and checkpoints in older formats. No file is modified."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datatools.core.manifest import PREPROCESSING_FIELDS
from trainer.runs.directory import IMPORTS_DIRECTORY, RECIPE_FILENAME
from trainer.runs.json_record import JsonObject

# The fields that format 3 added to a Python recipe, with the values that older runs had in effect.
_FORMAT_3_RECIPE_DEFAULTS: JsonObject = {
    **dict.fromkeys(("test_shifts", "eval_at_start", "refit"), False),
    **dict.fromkeys(("views", "conversion_size", "scale_to_data", "loss", "monitor")),
    "metrics": [],
    "image_scales": [1],
    "folds": None,
    "fold": 0,
    "eval_test": True,
    "save_model": True,
    "interim_evals": 0,
}
# The fields whose default now follows the run's length, with the default of older runs.
_EARLIER_DEFAULTS: JsonObject = {"log_every": 100, "interim_evals": 0}


def migrate_run_record(record: JsonObject, format_version: int, run_directory: Path) -> JsonObject:
    """Return the content of a `run.json` in the current format.

    Args:
        record: The content as it is stored.
        format_version: Its format.
        run_directory: The directory that holds the run's copies of the user's code.
    """
    record = migrate_reference(record, format_version)
    if format_version < 3:
        record = _add_metrics(_add_last_accuracy(record))
    # A run that was started in an older format and then continued is stored in the current one.
    if _is_legacy(record) and "transforms" in record["recipe"]:
        record = _mark_custom_transforms(record, run_directory)
    epochs = record["recipe"].get("epochs")  # the schema reports a missing key, by its full name
    steps_per_epoch = record["steps"] / epochs if epochs else None  # to within the rounding
    return {"monitor_mode": None, "steps_per_epoch": steps_per_epoch} | record


def migrate_reference(record: JsonObject, format_version: int) -> JsonObject:
    """Return a reference, or the fields that a run shares with one, in the current format."""
    if format_version < 2:
        record = _migrate_format_1(record)
    if format_version < 3:
        record = _migrate_format_2(record)
    if "transforms" in record["recipe"]:
        missing = {k: v for k, v in _FORMAT_3_RECIPE_DEFAULTS.items() if k not in record["recipe"]}
        record = record | {"recipe": record["recipe"] | missing}
    return {"backbones": []} | record


def get_earlier_defaults(stored_recipe: JsonObject) -> JsonObject:
    """Return the fields in which a stored recipe has a value that used to be the default."""
    return {k: v for k, v in _EARLIER_DEFAULTS.items() if stored_recipe.get(k) == v}


def get_embedded_losses(checkpoint_arrays: Mapping[str, Any]) -> Any | None:
    """Return the losses that each checkpoint archive held before format 3, or else None."""
    return checkpoint_arrays.get("losses")


def mask_unrecorded_fields(old: JsonObject, new: JsonObject) -> tuple[JsonObject, JsonObject]:
    """Return two runs' records or traces, made equal in whatever the format of `old` omitted."""
    if not _is_legacy(old):
        return old, new
    # Only the fit was recorded, and not always.
    unrecorded_keys = [k for k in PREPROCESSING_FIELDS if k != "fit" or not old["data"].get(k)]
    new = new | {
        "data": new["data"] | {key: old["data"].get(key) for key in unrecorded_keys},
        # A module that the calling program had already imported was not recorded.
        "imports": {name: d for name, d in new["imports"].items() if name in old["imports"]},
    }
    return _mask_format_3_fields(old), _mask_format_3_fields(new)


def _is_legacy(record: JsonObject) -> bool:
    return record["code_digests"] is None


def _migrate_format_1(record: JsonObject) -> JsonObject:
    """Format 1 supported only one replica of TensorFlow on a CPU."""
    devices = {"device": "cpu", "replicas": 1, "workers": 1, "tuning": "cpu"}
    python_defaults = {"initializers": [], "label_smoothing": 0.0, "test_flips": False}
    return record | {
        "recipe": record["recipe"] | (python_defaults if "transforms" in record["recipe"] else {}),
        "engine": record["engine"] | devices | {"looped": True, "resident": False},
        "hardware": record["hardware"] | {"gpu": None},
    }


def _migrate_format_2(record: JsonObject) -> JsonObject:
    """Format 2 took the high byte of 16-bit images, and ignored colour profiles."""
    return record | {
        "data": record["data"] | {"bit_depth": 16, "color_profile": "ignored"},
        "engine": record["engine"] | {"prefix_runtime": None},
        "output_activation": None,
        "hold_out": None,
        "code_digests": None,
    }


def _add_last_accuracy(record: JsonObject) -> JsonObject:
    """Before format 3 a run's accuracies were those of its last step, even with `keep_best`."""
    test_accuracy, val_accuracy = record["test_accuracy"], record["val_accuracy"]
    return record | {"last_accuracy": val_accuracy if test_accuracy is None else test_accuracy}


def _add_metrics(record: JsonObject) -> JsonObject:
    """Before format 3 a run recorded only accuracies, and monitored it even with class weights."""
    accuracies = {split: record[f"{split}_accuracy"] for split in ("val", "test")}
    return record | {
        "metrics": {split: {"accuracy": x} for split, x in accuracies.items() if x is not None},
        "monitor": "accuracy" if "transforms" in record["recipe"] else None,
    }


def _mark_custom_transforms(record: JsonObject, run_directory: Path) -> JsonObject:
    """Set `own` on each transform whose class the user's code defines.

    Before version 0.2.1, a custom transform with the name of a built-in one had no such mark.
    """
    class_names = _find_custom_class_names(run_directory)
    transforms = [
        transform | {"own": True} if dict(transform).get("type") in class_names else transform
        for transform in record["recipe"]["transforms"]
    ]
    return record | {"recipe": record["recipe"] | {"transforms": transforms}}


def _find_custom_class_names(run_directory: Path) -> set[str]:
    paths = [run_directory / RECIPE_FILENAME, *(run_directory / IMPORTS_DIRECTORY).rglob("*.py")]
    return {
        name.decode()
        for path in filter(Path.is_file, paths)
        for name in re.findall(rb"(?m)^\s*class\s+(\w+)", path.read_bytes())
    }


def _mask_format_3_fields(record: JsonObject) -> JsonObject:
    recipe = dict(record["recipe"])
    if "transforms" in recipe:
        recipe["transforms"] = [transform | {"own": None} for transform in recipe["transforms"]]
    return record | {"recipe": recipe, "code_digests": {}}
