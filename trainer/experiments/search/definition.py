"""Validates the arguments of a sweep, as far as that is possible without its recipe."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any

from trainer.config.run_config import merge_overrides
from trainer.errors import RecipeError, RunError
from trainer.runs import diff
from trainer.runs.sweep_record import SearchRange, Sweep, SweepDefinition
from trainer.utils.validation import require_number

MAX_TRIALS = 10_000
WINNER_ONLY_FIELDS = ("eval_test", "refit", "save_model")  # Every trial turns them off.
# Trials must be compared on the same records, by the same metric.
_UNSEARCHABLE_KEYS = ("data", "validation", "folds", "fold", "monitor", *WINNER_ONLY_FIELDS)


def build_definition(
    overrides: dict[str, Any],
    grid: Mapping[str, Sequence[Any]],
    ranges: Mapping[str, Sequence[Any]],
    *,
    trials: int | None,
    folds: int | None,
    seeds: int | None,
) -> SweepDefinition:
    """Validate the arguments of `run_sweep`, with `overrides` from `merge_overrides`.

    Raises:
        RecipeError: An argument is invalid, or they conflict.
    """
    definition = SweepDefinition(
        overrides=overrides,
        grid={key: _parse_grid_values(key, values) for key, values in grid.items()},
        ranges={key: _parse_range(key, bounds) for key, bounds in ranges.items()},
        trials=trials,
        folds=folds,
        seeds=seeds,
    )
    for name, minimum in (("trials", 1), ("folds", 2), ("seeds", 1)):
        if (count := getattr(definition, name)) is not None:
            require_number(name, count, minimum, MAX_TRIALS + 1, integer=True)
    _validate_keys(definition)
    if ranges and not trials:
        raise RecipeError(
            f"the range of {next(iter(ranges))} needs a number of trials; add --trials"
        )
    if trials and not find_spec("optuna"):
        raise RecipeError(
            '--trials needs the sweep extra: pip install ".[sweep]" in the Demitasse directory'
        )
    if (count := count_trials(definition)) > MAX_TRIALS:
        raise RecipeError(
            f"the grid has {count:,} combinations, and the limit is {MAX_TRIALS:,}; "
            "add --trials N to search N of them"
        )
    return definition


def count_trials(definition: SweepDefinition) -> int:
    """Return `trials`, or the size of the grid if there are no ranges and that is smaller."""
    grid_size = math.prod(map(len, definition.grid.values()))
    if definition.trials is None:
        return grid_size
    return definition.trials if definition.ranges else min(definition.trials, grid_size)


def require_same_definition(stored_sweep: Sweep, definition: SweepDefinition) -> None:
    """Raise `RunError` unless `definition` is that of `stored_sweep`."""

    def describe(value: SweepDefinition) -> dict[str, Any]:
        # The runs compare the data and the starting weights by fingerprint, and not by path.
        overrides = {k: v for k, v in value.overrides.items() if k not in ("data", "weights")}
        return asdict(value) | {"overrides": overrides}

    old, new = stored_sweep.definition, definition
    changes = list(diff.list_value_changes(describe(old), describe(new), ""))
    if changes := changes or list(diff.list_value_changes(old.keys, new.keys, "the key order")):
        raise RunError(
            f"{stored_sweep.path} holds a different sweep: {'; '.join(changes)}. "
            "A sweep is never replaced, so start the new one in another directory."
        )


def _parse_grid_values(key: str, values: Any) -> list[Any]:
    values = merge_overrides({key: list(values) if isinstance(values, range) else values})[key]
    if not isinstance(values, list) or not values:
        raise RecipeError(f"the grid of {key} must be a list of values, not {values!r}")
    if len(set(map(json.dumps, values))) < len(values):
        raise RecipeError(f"the grid of {key} repeats a value: {values}")
    return values


def _parse_range(key: str, bounds: Any) -> SearchRange:
    if (
        not isinstance(bounds, list | tuple)
        or len(bounds) < 2
        or [*bounds[2:]] not in ([], ["log"])
    ):
        raise RecipeError(
            f'the range of {key} must be (low, high) or (low, high, "log"), not {bounds!r}'
        )
    low, high = merge_overrides({key: bounds[:2]})[key]
    if not all(type(bound) in (int, float) and math.isfinite(bound) for bound in (low, high)):
        raise RecipeError(f"the range of {key} needs two finite numbers, not {low!r} and {high!r}")
    if low >= high:
        raise RecipeError(f"the range of {key} is from {low} to {high}; give the lower bound first")
    if (is_log := len(bounds) > 2) and low <= 0:
        raise RecipeError(f"the log range of {key} must start above 0, not at {low}")
    return SearchRange(low=low, high=high, log=is_log)


def _validate_keys(definition: SweepDefinition) -> None:
    if not (keys := definition.keys):
        raise RecipeError(
            "there is nothing to search; give --grid KEY=V1,V2 or --range KEY=LOW:HIGH"
        )
    for key in keys:
        if key in _UNSEARCHABLE_KEYS:
            raise RecipeError(
                f"{key} cannot be searched, since every trial must be validated in the same way"
            )
        if keys.count(key) > 1 or (key == "seed" and definition.seeds):
            raise RecipeError(f"{key} is given twice")
    merge_overrides(definition.overrides, **dict.fromkeys(keys, 0))  # rejects conflicting keys
    if definition.overrides.keys() & {"folds", "fold"}:
        raise RecipeError("a sweep sets the fields folds and fold itself; use --folds N")
