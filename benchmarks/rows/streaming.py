"""One augmented epoch from an encoded LMDB, beside PyTorch's `DataLoader` on the same JPEG data."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import datatools
from benchmarks import recipes
from benchmarks.commands import build_module_command, run_command
from benchmarks.contenders import ALLOCATOR_ENVIRONMENT, CPU_FLOAT32, make_trainer_step_contender
from benchmarks.harness import Benchmark, BenchmarkConfig, Measurement, run_interleaved
from benchmarks.inputs import write_tile_list
from benchmarks.results import ComparisonRow, Target

_IMAGE_SIZE, _BATCH_SIZE = 256, 64
_STEPS_PER_EPOCH = 96  # far more pixels than `Records` holds in memory
_PIPELINES = {"`DataLoader`, uint8 tensors": "tensors", "`DataLoader`, Pillow": "pillow"}


def time_streamed_epoch(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    """Each side trains for two epochs, and the second is timed."""
    steps = config.select_size(_STEPS_PER_EPOCH, 2)
    list_file = write_tile_list(config, _IMAGE_SIZE, steps * _BATCH_SIZE)
    dataset = datatools.convert(list_file, out=config.make_directory() / "data", encoded=True).path
    recipe = Path(recipes.__file__).with_name("streaming.py")
    measure_step = make_trainer_step_contender(
        config, str(recipe), steps, *CPU_FLOAT32, f"--data={dataset}"
    )

    def measure_epoch(round_index: int) -> Measurement | None:
        step = measure_step(round_index)
        return Measurement(steps * step.seconds) if step and step.seconds else None

    def measure_peer_epoch(pipeline: str, _round_index: int) -> Measurement:
        command = build_module_command(
            "benchmarks.peers.pytorch.streaming", **ALLOCATOR_ENVIRONMENT
        )
        arguments = pipeline, list_file, _BATCH_SIZE, 2 * steps
        report = run_command([*command, *map(str, arguments)]).parse_json()
        return Measurement(steps * report["step_seconds"])

    contenders = {"`trainer run`": measure_epoch} | {
        name: partial(measure_peer_epoch, pipeline) for name, pipeline in _PIPELINES.items()
    }
    result, *peer_results = run_interleaved(config.get_round_count(), contenders).values()
    job = f"An epoch of {steps * _BATCH_SIZE:,} JPEG images: decode, crop, flip and normalize"
    for peer_result in peer_results:
        yield ComparisonRow(job, result, peer_result, Target(2))


BENCHMARKS: dict[str, Benchmark] = {"jpeg": time_streamed_epoch}
