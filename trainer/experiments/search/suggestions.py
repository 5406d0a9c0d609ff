"""Chooses each trial's settings: the next point of a grid, or Optuna's suggestion.

A suggestion is a function of the seed and the earlier trials' results. So a resumed sweep needs no
stored sampler state to suggest what an uninterrupted one would.
"""

import itertools
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from trainer.data import rng
from trainer.experiments.search.definition import count_trials
from trainer.runs.sweep_record import SearchRange, Sweep

_SIGNIFICANT_DIGITS = 4
_MAX_ATTEMPTS = 200  # to draw settings that no trial has had


def suggest_overrides(
    sweep: Sweep, integer_keys: Collection[str], seed: int
) -> dict[str, Any] | None:
    """Return the settings of the trial after `sweep.trials`, or None if the search is complete.

    Args:
        sweep: The sweep, whose trials have all ended.
        integer_keys: The keys whose ranges hold only integers.
        seed: The seed of Optuna's sampler.
    """
    definition, index = sweep.definition, len(sweep.trials)
    if index >= (trial_count := count_trials(definition)):
        return None
    grid = definition.grid
    if not definition.ranges and trial_count == math.prod(map(len, grid.values())):
        values = next(itertools.islice(itertools.product(*grid.values()), index, None))
        return dict(zip(grid, values, strict=True))
    return _ask_optuna(sweep, integer_keys, seed)


def _ask_optuna(sweep: Sweep, integer_keys: Collection[str], seed: int) -> dict[str, Any] | None:
    import optuna
    from optuna import distributions, samplers

    grid, ranges = sweep.definition.grid, sweep.definition.ranges
    # A choice is represented by its index, because Optuna takes no lists as choices.
    space: dict[str, distributions.BaseDistribution] = {
        key: distributions.CategoricalDistribution(range(len(values)))
        for key, values in grid.items()
    }
    for key, bounds in ranges.items():
        is_integer = key in integer_keys
        range_type = (
            distributions.IntDistribution if is_integer else distributions.FloatDistribution
        )
        space[key] = range_type(bounds.low, bounds.high, log=bounds.log)

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="minimize")
    optuna.logging.set_verbosity(verbosity)
    # TPE uses only the order of the results. A diverged trial ranks last, so its region is avoided.
    ranks = {trial.name: rank for rank, trial in enumerate(sweep.rank_trials())}
    for trial in sweep.trials:
        indices = {key: values.index(trial.overrides[key]) for key, values in grid.items()}
        study.add_trial(
            optuna.trial.create_trial(
                params=trial.overrides | indices,
                distributions=space,
                value=ranks.get(trial.name, len(ranks)),
            )
        )
    # Optuna's own 10 random trials would leave little of a short sweep to guide.
    random_trial_count = min(10, max(3, count_trials(sweep.definition) // 3))
    seeds = rng.generate_bits(seed, "sweep", len(sweep.trials), np.arange(_MAX_ATTEMPTS)) % 2**32
    for attempt, sampler_seed in enumerate(seeds.tolist()):
        study.sampler = (
            samplers.RandomSampler(sampler_seed)
            if attempt
            else samplers.TPESampler(n_startup_trials=random_trial_count, seed=sampler_seed)
        )
        parameters = study.ask(space).params
        overrides = {key: values[parameters[key]] for key, values in grid.items()}
        overrides |= {key: _round_value(parameters[key], bounds) for key, bounds in ranges.items()}
        if all(trial.overrides != overrides for trial in sweep.trials):
            return overrides
    return None


def _round_value(value: float, bounds: SearchRange) -> float:
    """Round a float to four digits, or more in a narrow range, so that it is easy to retype."""
    if isinstance(value, int):
        return value
    narrowness = max(abs(bounds.low), abs(bounds.high)) / (bounds.high - bounds.low)
    digit_count = _SIGNIFICANT_DIGITS + max(0, math.floor(math.log10(narrowness)))
    return float(min(max(float(f"{value:.{digit_count}g}"), bounds.low), bounds.high))
