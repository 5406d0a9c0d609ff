"""Runs contenders in interleaved rounds, and summarizes their measurements."""

import statistics
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import table
from benchmarks.commands import Command, run_command
from benchmarks.results import ComparisonRow, ContenderResult, Statistic
from datatools.utils.log import get_logger

logger = get_logger(__name__)


@dataclass(frozen=True)
class BenchmarkConfig:
    """The command-line options of one benchmark session."""

    scratch_directory: Path
    rounds: int | None = None  # None leaves this and the seeds to each benchmark
    seeds: int | None = None
    peer_seeds: int | None = None
    without: tuple[str, ...] = ()
    extrapolate: bool = False
    quick: bool = False
    quick_check: bool = False
    airbench: tuple[str, ...] = ()
    finished: tuple[Path, ...] = ()
    device: str = "gpu"
    engine: str = "tensorflow"
    precision: str | None = None

    def select_size(self, full_size: int, quick_size: int) -> int:
        return quick_size if self.quick else full_size

    def get_round_count(self, default: int = 3) -> int:
        return self.rounds or (1 if self.quick or self.quick_check else default)

    def get_seed_count(self, default: int) -> int:
        return self.seeds or (1 if self.quick or self.quick_check else default)

    def make_directory(self) -> Path:
        """Create an empty directory that is removed when the session ends."""
        return Path(tempfile.mkdtemp(dir=self.scratch_directory))


@dataclass(frozen=True)
class Measurement:
    seconds: float | None = None
    accuracy: float | None = None
    megabytes: float | None = None
    name_suffix: str = ""  # appended to the contender's name in the table


Contender = Callable[[int], Measurement | None]
"""Takes the round index, which is also the seed. Returns None to skip the round."""

Benchmark = Callable[[BenchmarkConfig], Iterable[ComparisonRow]]


def run_interleaved(rounds: int, contenders: Mapping[str, Contender]) -> dict[str, ContenderResult]:
    """Run each contender once per round, so that a temporary slowdown affects all of them."""
    measurements: dict[str, list[Measurement]] = {name: [] for name in contenders}
    for round_index in range(rounds):
        for name, contender in contenders.items():
            if measurement := contender(round_index):
                measurements[name].append(measurement)
                description = table.format_contender(summarize_measurements(name, [measurement]))
                logger.info(f"  {round_index + 1}/{rounds} {description}")
    return {
        name: summarize_measurements(name, contender_measurements)
        for name, contender_measurements in measurements.items()
    }


def summarize_measurements(name: str, measurements: Sequence[Measurement]) -> ContenderResult:
    """Return the median time, the mean accuracy and the peak memory."""
    return ContenderResult(
        ", ".join(filter(None, [name, measurements[0].name_suffix])),
        len(measurements),
        _compute_statistic(
            [measurement.seconds for measurement in measurements], statistics.median
        ),
        _compute_statistic([measurement.accuracy for measurement in measurements], statistics.mean),
        max(
            (round(measurement.megabytes) for measurement in measurements if measurement.megabytes),
            default=None,
        ),
    )


def select_fastest(summaries: Iterable[ContenderResult]) -> ContenderResult:
    return min(
        summaries, key=lambda summary: summary.seconds.middle if summary.seconds else float("inf")
    )


def make_command_contender(*commands: Command, track_memory: bool = False) -> Contender:
    """Return a contender that times `commands` in sequence, in a new empty directory."""

    def measure_commands(_round_index: int) -> Measurement:
        with tempfile.TemporaryDirectory() as directory:
            results = [
                run_command(command, Path(directory), track_memory=track_memory)
                for command in commands
            ]
        peak = max(result.megabytes or 0 for result in results)
        return Measurement(sum(result.seconds for result in results), megabytes=peak or None)

    return measure_commands


def _compute_statistic(
    values: list[float | None], average: Callable[[list[float]], float]
) -> Statistic | None:
    if not (present_values := [value for value in values if value is not None]):
        return None
    extremes = [min(present_values), max(present_values)] if len(present_values) > 1 else []
    return Statistic(*(float(f"{value:.6g}") for value in [average(present_values), *extremes]))
