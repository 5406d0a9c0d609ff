"""Checks a sweep against its recipe and data, and derives the overrides of each of its runs."""

import itertools
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from trainer.config import loader
from trainer.config.overrides import apply_overrides, get_children
from trainer.config.recipe import Recipe
from trainer.config.run_config import RunConfig
from trainer.errors import RecipeError
from trainer.experiments.run_data import open_run_dataset
from trainer.experiments.search.definition import WINNER_ONLY_FIELDS
from trainer.runs.sweep_record import SweepDefinition

_SMALL_SPLIT_RECORDS = 5_000  # a smaller training split has 20% held out, and a larger one 10%
_FINAL_EVALUATION_ONLY = {"eval_every": 10**9}


@dataclass(frozen=True, kw_only=True)
class SweepPlan:
    """How the runs of a sweep differ from its recipe.

    Attributes:
        definition: The sweep's arguments.
        seed: The recipe's seed: that of Optuna's sampler, and the first of `seeds`.
        integer_keys: The keys whose ranges hold only integers.
        trial_overrides: What each trial sets besides its settings, fold and seed.
        winner_overrides: What the final run sets besides the winning settings.
        winner_fields: The final run's values of the recipe fields that every trial turns off.
        retrains_winner: Whether the final run trains on other records than the winning trial.
    """

    definition: SweepDefinition
    seed: int
    integer_keys: frozenset[str]
    trial_overrides: dict[str, Any]
    winner_overrides: dict[str, Any]
    winner_fields: dict[str, bool]
    retrains_winner: bool

    def list_runs(self, directory: Path, settings: dict[str, Any]) -> dict[Path, dict[str, Any]]:
        """Return the overrides of each run of a trial, by its directory in or at `directory`."""
        fold_count, seed_count = self.definition.folds, self.definition.seeds or 1
        folds = [{"fold": index} for index in range(fold_count)] if fold_count else [{}]
        seeds = [{"seed": self.seed + i} for i in range(seed_count)] if seed_count > 1 else [{}]
        variants = [fold | seed for fold, seed in itertools.product(folds, seeds)]
        return {
            directory / "-".join(f"{key}-{value}" for key, value in variant.items()): (
                self.trial_overrides | settings | variant
            )
            for variant in variants
        }


def plan_sweep(config: RunConfig, definition: SweepDefinition) -> SweepPlan:
    """Load the recipe and the data of `config`, and check every searched value against them.

    Raises:
        RecipeError: The recipe is invalid, has no such key, or rejects a value or a bound.
        DataError: The data is missing or invalid.
    """
    recipe = apply_overrides(_load_recipe(config), definition.overrides)
    if recipe.folds:
        raise RecipeError(f"the recipe has folds={recipe.folds}; remove it, and use --folds")
    bounds = {key: [item.low, item.high] for key, item in definition.ranges.items()}
    candidates = definition.grid | bounds
    for key, values in candidates.items():
        for value in values:
            apply_overrides(recipe, {key: value})
    if "class_weights" in candidates and recipe.monitor is None:
        raise RecipeError(
            "class_weights changes the default metric, so trials would not be comparable; "
            "name one, as with --set monitor=balanced_accuracy"
        )
    first_recipe = apply_overrides(recipe, {key: values[0] for key, values in candidates.items()})
    splits = open_run_dataset(first_recipe, config).manifest.splits

    hold_out: dict[str, Any] = {}
    if "val" not in splits and not recipe.validation:
        is_small = "train" in splits and splits["train"].count < _SMALL_SPLIT_RECORDS
        hold_out = {"validation": 0.2 if is_small else 0.1}
    trial_overrides = winner_overrides = hold_out
    if definition.folds:
        trial_overrides = {"folds": definition.folds}
        selects_checkpoint = recipe.keep_best or recipe.patience
        if hold_out and not (selects_checkpoint or candidates.keys() & {"keep_best", "patience"}):
            winner_overrides = _FINAL_EVALUATION_ONLY  # or the test split would be the periodic one
    winner_fields = {name: getattr(recipe, name) for name in WINNER_ONLY_FIELDS}
    disabled_fields = {name: False for name, value in winner_fields.items() if value}
    return SweepPlan(
        definition=definition,
        seed=recipe.seed,
        integer_keys=frozenset(k for k, v in bounds.items() if _is_integer_range(recipe, k, v)),
        trial_overrides=definition.overrides | trial_overrides | disabled_fields,
        winner_overrides=definition.overrides | winner_overrides,
        winner_fields=winner_fields,
        retrains_winner=bool(definition.folds or (recipe.refit and "val" not in splits)),
    )


def _load_recipe(config: RunConfig) -> Recipe:
    if config.recipe is not None:
        return config.recipe
    assert config.recipe_file is not None
    with loader.track_local_imports(config.recipe_file):
        return loader.execute_recipe_file(config.recipe_file)


def _is_integer_range(recipe: Recipe, key: str, bounds: list[Any]) -> bool:
    """Integer bounds mean integers, unless the recipe has a float there, as in `dropout=0:1`."""
    value = reduce(lambda node, name: get_children(node)[name], key.split("."), recipe)
    return all(isinstance(bound, int) for bound in bounds) and not isinstance(value, float)
