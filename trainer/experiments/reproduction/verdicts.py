"""Compares two traces, and identifies the cause of a difference."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from datatools.utils.formatting import pluralize
from trainer.runs import diff
from trainer.runs.diff import DifferenceKind
from trainer.runs.schema import Trace

# docs/reproducing.md has the measurements behind these.
EARLY_STEPS = 10
LOSS_TOLERANCE = 0.1  # relative
_LONG_RUN_STEPS = 1_000
_SHORT_RUN_ACCURACY_TOLERANCE = 0.1
_LONG_RUN_ACCURACY_TOLERANCE = 0.02


@dataclass(frozen=True)
class Verdict:
    """The result of `reproduce`.

    Attributes:
        reproduced: Whether the check passed.
        check: `exact` in the same environment, and `tolerant` in another.
        steps: How many steps were trained.
        accuracy_tolerance: The allowed difference, or None if the accuracy was not compared.
        environment: The changes in versions, hardware and engine.
        causes: Why the check failed.
        first_step: The first step whose loss differs, in any bit or beyond the tolerance.
        differences: The results that differ.
        weights_sha256: The digest of the weights after the last step.
    """

    reproduced: bool
    check: Literal["exact", "tolerant"]
    steps: int
    accuracy_tolerance: float | None
    environment: list[str]
    causes: list[str]
    first_step: int | None
    differences: list[str]
    weights_sha256: str | None


def compare_traces(expected: Trace, actual: Trace) -> Verdict:
    """Compare a new training, `actual`, with a reference or an earlier training."""
    environment_changes = [
        difference.message
        for section in ("versions", "hardware", "engine")
        for difference in diff.compare_environments(expected, actual, section)
    ]
    is_exact = not environment_changes
    if expected.code_digests and _get_python_version(expected) != _get_python_version(actual):
        expected = replace(expected, code=None)  # digests of whole files depend on that version
    input_differences = diff.compare_runs(expected, actual)
    first_step = _find_first_loss_mismatch(expected, actual, is_exact=is_exact)
    accuracy_tolerance = _get_accuracy_tolerance(expected, actual, is_exact=is_exact)
    result_differences = _list_result_differences(
        expected, actual, first_step, accuracy_tolerance, is_exact=is_exact
    )
    # Edited code is the same recipe if it gave the same bits to the end of the run. A legacy
    # trace has only digests of whole files, which another Python version changes.
    is_exact_full_run = is_exact and actual.step == actual.full_steps
    if not result_differences and (is_exact_full_run or expected.is_legacy):
        input_differences = [d for d in input_differences if d.kind is not DifferenceKind.CODE]
    causes = [difference.message for difference in input_differences]
    if result_differences and not causes:
        causes = environment_changes or [_describe_unseeded_randomness(expected, actual)]
    return Verdict(
        reproduced=not causes,
        check="exact" if is_exact else "tolerant",
        steps=actual.step,
        accuracy_tolerance=accuracy_tolerance,
        environment=environment_changes,
        causes=causes,
        first_step=first_step,
        differences=result_differences,
        weights_sha256=actual.weights_sha256,
    )


def _get_python_version(trace: Trace) -> str:
    """Return the major and minor version."""
    return trace.versions.python.rpartition(".")[0]


def _find_first_loss_mismatch(expected: Trace, actual: Trace, *, is_exact: bool) -> int | None:
    tolerance = 0 if is_exact else LOSS_TOLERANCE
    for step, loss in expected.losses.items():
        is_compared = step in actual.losses and (is_exact or int(step) <= EARLY_STEPS)
        if is_compared and not math.isclose(loss, actual.losses[step], rel_tol=tolerance):
            return int(step)
    return None


def _get_accuracy_tolerance(expected: Trace, actual: Trace, *, is_exact: bool) -> float | None:
    if expected.accuracy is None or actual.accuracy is None:
        return None
    if is_exact:
        return 0
    # Until the schedule has lowered the rate, rounding alone moves the accuracy by tens of points.
    if actual.step < actual.full_steps:
        return None
    is_short_run = actual.step < _LONG_RUN_STEPS
    return _SHORT_RUN_ACCURACY_TOLERANCE if is_short_run else _LONG_RUN_ACCURACY_TOLERANCE


def _list_result_differences(
    expected: Trace,
    actual: Trace,
    mismatch_step: int | None,
    accuracy_tolerance: float | None,
    *,
    is_exact: bool,
) -> list[str]:
    messages = []
    if mismatch_step:
        old_loss, new_loss = (trace.losses[str(mismatch_step)] for trace in (expected, actual))
        messages.append(f"at step {mismatch_step:,} the loss was {old_loss} and is now {new_loss}")
    if expected.step != actual.step and (is_exact or not actual.recipe.patience):
        messages.append(f"it ran {pluralize(expected.step, 'step')}, and now {actual.step:,}")
    if is_exact and expected.weights_sha256 not in (None, actual.weights_sha256):
        messages.append("the final weights differ")
    if accuracy_tolerance is not None:
        assert expected.accuracy is not None and actual.accuracy is not None
        if abs(expected.accuracy - actual.accuracy) > accuracy_tolerance:
            messages.append(
                f"the accuracy was {expected.accuracy:.2%} and is now {actual.accuracy:.2%}"
            )
    return messages


def _describe_unseeded_randomness(expected: Trace, actual: Trace) -> str:
    has_same_start = expected.initial_sha256 == actual.initial_sha256
    phase = "as it trains" if has_same_start else "for its initial weights"
    return (
        f"the recipe draws unseeded random numbers {phase}, or uses a library that has changed: "
        "its settings, the data, the recorded versions and the hardware are the same"
    )
