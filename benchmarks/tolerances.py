"""Measures how much rounding changes the values that `reproduce` compares with a tolerance.

python -m benchmarks.tolerances
"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from trainer.config.run_config import RunConfig, resolve_recipe
from trainer.engines.runtime import Runtime
from trainer.experiments import process
from trainer.experiments.reproduction.api import import_and_trace
from trainer.experiments.reproduction.verdicts import EARLY_STEPS
from trainer.runs.schema import Trace

# Each recipe's step count and base learning rate.
RECIPES = {"lenet": (200, 0.01), "mlp": (500, 0.3), "resnet20": (20, 0.1)}


def trace_recipe(
    recipe: str, precision: str, runtime: Runtime, steps: int, **overrides: Any
) -> Trace:
    run_config = RunConfig(
        *resolve_recipe(recipe), {"data": "mnist-sample", **overrides}, precision=precision
    )
    runtime = replace(runtime, device="cpu")
    trace: Trace = process.call_with_runtime(
        import_and_trace,
        runtime,
        run_config,
        steps,
        None,
        force_subprocess=True,
    )
    return trace


def main() -> None:
    for precision, (recipe, (steps, learning_rate)) in product(
        ("float32", "bfloat16"), RECIPES.items()
    ):
        run_trace = partial(trace_recipe, recipe, precision)
        baseline = run_trace(Runtime(2, True), steps)
        for change, trace in {
            "one thread": run_trace(Runtime(1, True), steps),
            "no oneDNN": run_trace(Runtime(2, False), steps),
            "twice the rate": run_trace(
                Runtime(2, True), EARLY_STEPS, **{"schedule.base": 2 * learning_rate}
            ),
        }.items():
            early_steps = map(str, range(1, EARLY_STEPS + 1))
            loss_error = max(
                abs(trace.losses[step] / baseline.losses[step] - 1) for step in early_steps
            )
            assert trace.accuracy is not None and baseline.accuracy is not None
            accuracy_points = 100 * abs(trace.accuracy - baseline.accuracy)
            accuracy_text = (
                f", accuracy {accuracy_points:.1f} points" if trace.step == steps else ""
            )
            print(
                f"{recipe} in {precision}, {change}: early losses {loss_error:.1e}{accuracy_text}",
                flush=True,
            )


if __name__ == "__main__":
    main()
