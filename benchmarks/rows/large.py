"""How time and memory grow with the number of records, in sets too large to be held in memory."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import inputs
from benchmarks.commands import build_module_command
from benchmarks.contenders import CPU_FLOAT32
from benchmarks.harness import (
    Benchmark,
    BenchmarkConfig,
    Contender,
    Measurement,
    make_command_contender,
    run_interleaved,
)
from benchmarks.results import ComparisonRow
from datatools.utils import filesystem

_LINEAR_RECIPE = """
import keras
from keras import layers
from trainer import SGD, Constant, Recipe, Scale

def linear(shape, classes):
    return keras.Sequential([keras.Input(shape), layers.Flatten(), layers.Dense(classes)])

recipe = Recipe(
    data="cifar10", model=linear, transforms=[Scale(1 / 4096)], optimizer=SGD(),
    schedule=Constant(0.1), batch_size=128, epochs=1,
)
"""


def measure_scaling(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    thumbnail_list, directory = inputs.write_thumbnail_list(config), config.make_directory()
    lines = thumbnail_list.read_text().splitlines(keepends=True)
    list_path, recipe, dataset_directory = (
        directory / "list.txt",
        directory / "linear.py",
        directory / "set",
    )
    recipe.write_text(_LINEAR_RECIPE)
    options = [
        f"--root={thumbnail_list.parent}",
        "--split=val=0.1",
        "--shuffle",
        f"--out={dataset_directory}",
    ]
    convert = make_command_contender(
        [*build_module_command("datatools"), "convert", list_path, *options], track_memory=True
    )
    contenders = {
        "`datatools convert --split --shuffle`": _with_output_removed(dataset_directory, convert),
        "`datatools verify`": make_command_contender(
            [*build_module_command("datatools"), "verify", dataset_directory], track_memory=True
        ),
        "`trainer run`, one epoch of a linear model": make_command_contender(
            [
                *build_module_command("trainer"),
                "run",
                recipe,
                f"--data={dataset_directory}",
                *CPU_FLOAT32,
            ],
            track_memory=True,
        ),
    }
    for copy_count in (3, 12):
        list_path.write_text("".join(lines * copy_count))
        for summary in run_interleaved(config.get_round_count(1), contenders).values():
            yield ComparisonRow(f"{len(lines) * copy_count:,} thumbnails", summary)
    filesystem.remove_path(dataset_directory)


def _with_output_removed(dataset_directory: Path, convert: Contender) -> Contender:
    def remove_and_convert(round_index: int) -> Measurement | None:
        filesystem.remove_path(dataset_directory)
        return convert(round_index)

    return remove_and_convert


BENCHMARKS: dict[str, Benchmark] = {"growth": measure_scaling}
