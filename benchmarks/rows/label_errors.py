"""What `trainer label-errors` finds of flipped labels, beside cleanlab on the same probabilities.

`BENCHMARK_PHOTOS` lists the photo sets, as for the group `pretrained`. The last one is used.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import datatools
from benchmarks.commands import BenchmarkSkipped, build_module_command, run_command
from benchmarks.harness import (
    Benchmark,
    BenchmarkConfig,
    Measurement,
    make_command_contender,
    run_interleaved,
    summarize_measurements,
)
from benchmarks.results import ComparisonRow

_PROBE_IMAGE_SIZE = 182  # what `linear_probe` converts photographs to


def measure_digits(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    data = datatools.convert("mnist-sample", out=config.make_directory()).path
    yield _compare_flags(config.get_seed_count(2), "lenet", data, config.select_size(500, 10))


def measure_photos(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    if not (photos := os.environ.get("BENCHMARK_PHOTOS", "").split(os.pathsep)[-1]):
        raise BenchmarkSkipped("BENCHMARK_PHOTOS does not name a directory of images")
    size = _PROBE_IMAGE_SIZE, _PROBE_IMAGE_SIZE
    data = datatools.convert(photos, resize=size, out=config.make_directory()).path
    yield _compare_flags(config.get_seed_count(5), "linear_probe", data, 0)
    build_command = partial(_build_probe_command, data)
    contenders = {
        "`label-errors`, 5 folds": make_command_contender(build_command("label-errors")),
        "One run": make_command_contender(build_command("run")),
    }
    job = f"`linear_probe` on the cached features of {Path(photos).name}"
    ours, one_run = run_interleaved(config.get_round_count(1), contenders).values()
    yield ComparisonRow(job, ours, one_run)


def _build_probe_command(data: Path, command_name: str) -> list[str]:
    return [*build_module_command("trainer"), command_name, "linear_probe", f"--data={data}"]


def _compare_flags(seed_count: int, recipe: str, data: Path, steps: int) -> ComparisonRow:
    arguments = map(str, (seed_count, recipe, data, steps))
    command = [*build_module_command("benchmarks.label_flips"), *arguments]
    results = run_command(command).parse_json()
    before, after = map(mean, zip(*(result["test_accuracies"] for result in results), strict=True))
    suffix = f"{_describe_flags(results, 'ours')}, test accuracy from {before:.1%} to {after:.1%}"
    ours = [Measurement(name_suffix=suffix)] * seed_count
    peer = None
    if "cleanlab" in results[0]:
        measurement = Measurement(name_suffix=_describe_flags(results, "cleanlab"))
        peer = summarize_measurements("cleanlab", [measurement] * seed_count)
    job = f"5% of the training labels of {datatools.open_dataset(data).manifest.name} flipped"
    return ComparisonRow(job, summarize_measurements(f"`label-errors {recipe}`", ours), peer)


def _describe_flags(results: list[dict[str, Any]], name: str) -> str:
    recall, f1 = (mean(result[name][key] for result in results) for key in ("recall", "f1"))
    return f"finding {recall:.1%} with an F1 of {f1:.2f}"


BENCHMARKS: dict[str, Benchmark] = {"mnist-sample": measure_digits, "photos": measure_photos}
