"""Decides whether two records describe the same run, and lists their differences.

`--out`, `resume`, the workers of a cluster and `reproduce` all apply `compare_runs`.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

from datatools.core.manifest import PREPROCESSING_FIELDS
from trainer.runs import migrations
from trainer.runs.json_record import JsonObject

_DEFAULT_TEMPLATE = "{key} was {old} and is now {new}"
_ABSENT: Any = object()
_DATA_PROPERTY_LABELS = {
    "channels": "channel order",
    "classes": "class list",
    "mean_sha256": "mean",
}


class DifferenceKind(Enum):
    SETTING = auto()
    CODE = auto()
    ARCHITECTURE = auto()
    DATA = auto()
    ENVIRONMENT = auto()


@dataclass(frozen=True)
class Difference:
    """One difference between two runs. `message` is for display only."""

    kind: DifferenceKind
    message: str


def compare_runs(
    old: JsonObject, new: JsonObject, template: str = _DEFAULT_TEMPLATE
) -> list[Difference]:
    """List the differences in recipe, code and data between two runs.

    Args:
        old: The stored run's record or trace. What its format did not record is not compared.
        new: The other run's. On both, `code` is the digest of the recipe's file, if it has one.
        template: The message for a changed value, with the fields `key`, `old` and `new`.
    """
    old, new = migrations.mask_unrecorded_fields(old, new)
    setting_changes = _list_setting_changes(old, new, template)
    messages = {
        DifferenceKind.SETTING: [text for texts in setting_changes.values() for text in texts],
        DifferenceKind.CODE: _list_code_changes(old, new, set(setting_changes)),
        DifferenceKind.ARCHITECTURE: _list_architecture_changes(old, new),
        DifferenceKind.DATA: _list_data_changes(old["data"], new["data"], template),
    }
    return [Difference(kind, message) for kind in messages for message in messages[kind]]


def compare_device_options(
    old: JsonObject, new: JsonObject, template: str = _DEFAULT_TEMPLATE
) -> list[Difference]:
    """List the differences in the engine fields that options set. Arguments: `compare_runs`."""
    keys = ("device", "replicas", "workers", "tuning", "precision")
    labels = {"name": "the engine"} | {key: key for key in keys}
    return [
        Difference(DifferenceKind.ENVIRONMENT, message)
        for key, label in labels.items()
        for message in list_value_changes(old["engine"][key], new["engine"][key], label, template)
    ]


def compare_environments(
    old: JsonObject, new: JsonObject, section: Literal["versions", "hardware", "engine"]
) -> list[Difference]:
    """List the differences in one section of two records or traces, among the keys of `old`."""
    new_values = {key: new[section].get(key) for key in old[section]}
    messages = list_value_changes(old[section], new_values, section)
    return [Difference(DifferenceKind.ENVIRONMENT, message) for message in messages]


def format_differences(differences: Iterable[Difference]) -> str:
    """Join the messages into one line."""
    return "; ".join(difference.message for difference in differences)


def list_value_changes(
    old: Any, new: Any, key: str, template: str = _DEFAULT_TEMPLATE
) -> Iterator[str]:
    """Yield a message for each nested JSON value that differs, or that only one side has.

    Args:
        old: The stored value.
        new: The other value.
        key: The dotted name of both.
        template: As for `compare_runs`.
    """
    if isinstance(old, dict) and isinstance(new, dict) and old.get("type") == new.get("type"):
        for name in old | new:
            pair = old.get(name, _ABSENT), new.get(name, _ABSENT)
            yield from list_value_changes(*pair, f"{key}.{name}".lstrip("."), template)
    elif (
        isinstance(old, list)
        and isinstance(new, list)
        and len(old) == len(new)
        and all(isinstance(item, dict) for item in old)
    ):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from list_value_changes(*pair, f"{key}.{index}", template)
    elif old != new and _format_value(old) != _format_value(new):  # NaN is not equal to itself
        yield template.format(key=key, old=_format_value(old), new=_format_value(new))


def list_changed_code_names(
    old_digests: dict[str, list[str]], new_digests: dict[str, list[str]]
) -> list[str]:
    """Return the outermost dotted names that differ in two results of `digest_recipe_code`."""
    # An entry lists alternative digests of one value, so one shared digest proves equality.
    changed_names = {
        name
        for name in old_digests | new_digests
        if set(old_digests.get(name, ())).isdisjoint(new_digests.get(name, ()))
    }
    return sorted(name for name in changed_names if name.rpartition(".")[0] not in changed_names)


def _has_same_keras_version(old: JsonObject, new: JsonObject) -> bool:
    return bool(old["versions"]["keras"] == new["versions"]["keras"])


def _list_setting_changes(old: JsonObject, new: JsonObject, template: str) -> dict[str, list[str]]:
    """Return the messages for each recipe field that changed."""
    # The data and the starting weights are compared by fingerprint, and not by path.
    old_recipe, new_recipe = (run["recipe"] | {"data": None, "weights": None} for run in (old, new))
    if not _has_same_keras_version(old, new):  # another version's optimizer may have other keys
        shared_keys = old_recipe["optimizer"].keys() & new_recipe["optimizer"].keys()
        for recipe in (old_recipe, new_recipe):
            recipe["optimizer"] = {k: v for k, v in recipe["optimizer"].items() if k in shared_keys}
    changes = {}
    for name in old_recipe | new_recipe:
        pair = old_recipe.get(name, _ABSENT), new_recipe.get(name, _ABSENT)
        if messages := list(list_value_changes(*pair, name, template)):
            changes[name] = messages
    return changes


def _list_code_changes(old: JsonObject, new: JsonObject, changed_fields: set[str]) -> Iterator[str]:
    """Code under `changed_fields` is left out, because those fields are reported as settings."""
    has_recipe_files = bool(old.get("code") and new.get("code"))
    if has_recipe_files:
        yield from _list_import_changes(old["imports"], new["imports"])
    names = list_changed_code_names(old["code_digests"], new["code_digests"])
    if names := [name for name in names if name.partition(".")[0] not in changed_fields]:
        yield f"the recipe's code has changed: {', '.join(names)}"
    elif not changed_fields and has_recipe_files and old["code"] != new["code"]:
        yield "the recipe's code has changed"


def _list_import_changes(old_digests: dict[str, str], new_digests: dict[str, str]) -> Iterator[str]:
    for name in old_digests | new_digests:
        if name not in new_digests:
            yield f"the imported code has changed: {name} is no longer imported"
        elif name not in old_digests:
            yield f"the imported code has changed: {name} is a new import"
        elif old_digests[name] != new_digests[name]:
            yield f"the imported code has changed: {name}"


def _list_architecture_changes(old: JsonObject, new: JsonObject) -> Iterator[str]:
    # Another Keras version serializes the same model differently.
    if _has_same_keras_version(old, new) and old["architecture"] != new["architecture"]:
        yield "the model has other layers"
    # Another count of backbones is another architecture.
    for old_backbone, new_backbone in zip(old["backbones"], new["backbones"], strict=False):
        for key in ("revision", "sha256"):
            label = f"the {key} of the backbone {new_backbone['name']}"
            yield from list_value_changes(old_backbone[key], new_backbone[key], label)


def _list_data_changes(old_data: JsonObject, new_data: JsonObject, template: str) -> Iterator[str]:
    old_digests, new_digests = old_data["fingerprints"], new_data["fingerprints"]
    changed_splits = [
        name for name in old_digests | new_digests if old_digests.get(name) != new_digests.get(name)
    ]
    for split in changed_splits:
        if split.startswith("weights"):
            yield "the starting weights differ"
        else:
            yield f"the {split} split of {new_data['name']} has other records"
    for key, label in _DATA_PROPERTY_LABELS.items():
        if not changed_splits and old_data.get(key) != new_data.get(key):
            yield f"{new_data['name']} has another {label}"
    # Published files are 8-bit and have no colour profiles, so only the resizes matter.
    is_published = old_data.get("verified") and new_data.get("verified")
    for key in ("fit", "earlier_resizes") if is_published else PREPROCESSING_FIELDS:
        label = f"the preprocessing's {key}"
        yield from list_value_changes(old_data.get(key), new_data.get(key), label, template)
    solver_preprocessing = old_data.get("preprocessing"), new_data.get("preprocessing")
    if not changed_splits and all(solver_preprocessing):
        yield from list_value_changes(*solver_preprocessing, "preprocessing", template)


def _format_value(value: Any) -> str:
    return "absent" if value is _ABSENT else json.dumps(value)
