"""A 12-trial sweep of `linear_probe`, beside one run. Both start from the image files.

The photographs are the first directory in `BENCHMARK_PHOTOS`; see `benchmarks.rows.pretrained`.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks.commands import build_module_command, run_command
from benchmarks.contenders import CPU_FLOAT32
from benchmarks.harness import Benchmark, BenchmarkConfig, Measurement, run_interleaved
from benchmarks.results import ComparisonRow, Target
from benchmarks.rows.pretrained import EFFICIENTNET, list_directories

# Each trial has another penalty, so none can reuse the previous one's compiled step.
_SEARCH = ["--trials=12", "--range=model.l2=1e-4:1:log", "--range=schedule.base=1e-3:0.1:log"]


def time_probe_sweep(
    backbone: str, image_size: int, config: BenchmarkConfig
) -> Iterator[ComparisonRow]:
    """The backbone's conversion for `image_size`, the recipe's default, is not counted."""
    photos, cache = list_directories("BENCHMARK_PHOTOS")[0], config.make_directory()
    warm_up = build_module_command("benchmarks.backbone_pass", DEMITASSE_CACHE=cache)
    run_command([*warm_up, backbone, str(image_size)])

    def measure_cold_command(arguments: list[str], _round_index: int) -> Measurement:
        for path in cache.glob("features/*.sqlite"):
            path.unlink()
        directory = config.make_directory()
        program = build_module_command("trainer", DATATOOLS_ROOT=directory, DEMITASSE_CACHE=cache)
        options = [f"--data={photos}", f"--set=model.backbone={backbone}", "--out=out"]
        return Measurement(
            run_command([*program, *arguments, *options, *CPU_FLOAT32], directory).seconds
        )

    contenders = {
        f"`sweep`, `{backbone}`": partial(
            measure_cold_command, ["sweep", "linear_probe", *_SEARCH]
        ),
        "The first run alone": partial(measure_cold_command, ["run", "linear_probe"]),
    }
    sweep, run = run_interleaved(config.get_round_count(1), contenders).values()
    yield ComparisonRow(f"12 trials of `linear_probe` on {photos.name}", sweep, run, Target(0.5))


BENCHMARKS: dict[str, Benchmark] = {
    "efficientnet": partial(time_probe_sweep, EFFICIENTNET, 224),
    "default": partial(time_probe_sweep, "facebook/dinov2-small", 182),
}
