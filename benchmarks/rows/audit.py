"""What `datatools audit` finds of copies planted in real data, and how long it takes."""

import statistics
from collections.abc import Iterator
from functools import partial

from benchmarks import inputs
from benchmarks.commands import build_module_command, run_command
from benchmarks.harness import Benchmark, BenchmarkConfig, Measurement, run_interleaved
from benchmarks.planted_copies import plant_copies, write_planted_dataset
from benchmarks.results import ComparisonRow


def measure_audit(name: str, config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    train, test = (
        inputs.read_split_arrays(name, split)[0][:: config.select_size(1, 50)]
        for split in ("train", "test")
    )
    planted = plant_copies(train, test, config.select_size(200, 4))
    directory = write_planted_dataset(config.make_directory() / "set", planted.splits)

    def run_audit(_round_index: int) -> Measurement:
        result = run_command([*build_module_command("datatools"), "audit", directory, "--json"])
        recalls, false_positive_rate = planted.score_audit(result.parse_json())
        recall = statistics.mean(recalls.values())
        name_suffix = (
            f"finding {recall:.1%} with false alarms on at most {false_positive_rate:.2%} of images"
        )
        return Measurement(result.seconds, name_suffix=name_suffix)

    (summary,) = run_interleaved(
        config.get_round_count(), {"`datatools audit`": run_audit}
    ).values()
    yield ComparisonRow(
        f"{len(planted.copies):,} copies planted in {inputs.get_dataset_title(name)}", summary
    )


BENCHMARKS: dict[str, Benchmark] = {
    name: partial(measure_audit, name) for name in ("mnist", "cifar10")
}
