"""The test accuracy of the recipes that follow a publication."""

from collections.abc import Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

import trainer
from benchmarks import inputs
from benchmarks.commands import BenchmarkError
from benchmarks.contenders import CPU_FLOAT32, train_recipe
from benchmarks.harness import (
    Benchmark,
    BenchmarkConfig,
    Measurement,
    run_interleaved,
    summarize_measurements,
)
from benchmarks.results import ComparisonRow, Target
from datatools.conversion.resolver import resolve_dataset
from trainer.utils import hardware

_ACCURACY_TOLERANCE = 0.005


def measure_accuracy(
    recipe: str, dataset_name: str, seeds: int, steps: int | None, config: BenchmarkConfig
) -> Iterator[ComparisonRow]:
    length_options = ["--steps", str(2 if config.quick else steps)] if steps or config.quick else []

    def train_with_seed(seed: int) -> Measurement:
        run = train_recipe(config, recipe, f"--seed={seed}", *length_options, *CPU_FLOAT32)
        return Measurement(accuracy=run.test_accuracy)

    name = f"`{' '.join(['trainer run', recipe, *length_options])}`"
    (summary,) = run_interleaved(config.get_seed_count(seeds), {name: train_with_seed}).values()
    yield ComparisonRow(_format_job(dataset_name), summary)


def measure_resnet20_accuracy(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    """Train the full recipe, on the default device and precision because a CPU takes hours."""
    options = [f"--engine={config.engine}", *(["--steps=2"] if config.quick else [])]
    runs = [_open_comparable_run(path) for path in config.finished] or [
        train_recipe(config, "resnet20", f"--seed={seed}", *options)
        for seed in range(config.get_seed_count(1))
    ]
    if len({run.seed for run in runs}) < len(runs) or any(
        run.engine != runs[0].engine for run in runs
    ):
        raise BenchmarkError("the runs must differ in their seeds, and in nothing else")
    engine = runs[0].engine
    name = f"`trainer run resnet20{' --engine jax' if engine.name == 'jax' else ''}`"
    name += f", in {engine.precision} on a {engine.device.upper()}"
    summary = summarize_measurements(
        name, [Measurement(accuracy=run.test_accuracy) for run in runs]
    )
    reference = inputs.get_resnet20_reference_accuracy()
    target = Target(accuracy=reference - _ACCURACY_TOLERANCE) if reference else None
    yield ComparisonRow(_format_job("cifar10"), summary, target=target)


def _open_comparable_run(path: Path) -> trainer.Run:
    """Open a `--finished` run, and check that a new run here would be equivalent."""
    run = trainer.open_run(path)
    splits = resolve_dataset("cifar10").manifest.splits
    fingerprints = {name: split.fingerprint for name, split in splits.items()}
    for requirement, is_met in {
        "finished": run.status == "finished",
        "of resnet20": Path(run.recipe_file or "").stem == "resnet20",
        "on cifar10": run.data.fingerprints == fingerprints,
        "from this kind of machine": hardware.describe_hardware().items() <= run.hardware.items(),
        "from these libraries": all(
            run.versions.get(name) == metadata.version(name) for name in (run.engine.name, "keras")
        ),
        "free of changes to the recipe": set(run.overrides) <= {"seed", "checkpoint_every"},
    }.items():
        if not is_met:
            raise BenchmarkError(f"the run in {run.path} is not {requirement}")
    return run


def _format_job(dataset_name: str) -> str:
    return f"Accuracy on {inputs.get_dataset_title(dataset_name)}"


BENCHMARKS: dict[str, Benchmark] = {
    "lenet": partial(measure_accuracy, "lenet", "mnist", 5, None),
    "mlp": partial(measure_accuracy, "mlp", "mnist", 3, None),
    "resnet20_short": partial(measure_accuracy, "resnet20", "cifar10", 1, 4_000),
    "resnet20": measure_resnet20_accuracy,
}
