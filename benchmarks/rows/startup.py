"""The commands that should answer at once."""

from collections.abc import Iterator

from benchmarks.commands import build_module_command
from benchmarks.harness import (
    Benchmark,
    BenchmarkConfig,
    Contender,
    make_command_contender,
    run_interleaved,
)
from benchmarks.results import ComparisonRow, Target
from datatools.conversion.resolver import resolve_dataset


def time_help(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    command_lines = [("datatools", "--help"), ("trainer", "--help"), ("trainer", "run", "--help")]
    return _time_startup(
        config,
        {
            f"`{' '.join(words)}`": make_command_contender(
                [*build_module_command(words[0]), *words[1:]]
            )
            for words in command_lines
        },
    )


def time_info(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    command = [*build_module_command("datatools"), "info", resolve_dataset("mnist").location]
    return _time_startup(config, {"`datatools info` of MNIST": make_command_contender(command)})


def _time_startup(
    config: BenchmarkConfig, contenders: dict[str, Contender]
) -> Iterator[ComparisonRow]:
    for summary in run_interleaved(config.get_round_count(9), contenders).values():
        yield ComparisonRow("From start to exit", summary, target=Target(seconds=0.3))


BENCHMARKS: dict[str, Benchmark] = {"help": time_help, "info": time_info}
