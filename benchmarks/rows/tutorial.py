"""From MNIST's files to a trained LeNet, with its tests and checkpoints, beside real Caffe."""

import gzip
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import datatools
from benchmarks import caffe_nets
from benchmarks.commands import (
    build_caffe_command,
    build_demitasse_caffe_command,
    build_module_command,
    run_command,
)
from benchmarks.contenders import CPU_FLOAT32
from benchmarks.harness import Benchmark, BenchmarkConfig, Contender, Measurement, run_interleaved
from benchmarks.prototxt import make_data_layer
from benchmarks.results import ComparisonRow, Target

_SOLVER = """
    net: "net"  max_iter: {steps}  display: 100  test_iter: 100  test_interval: 500
    base_lr: 0.01  momentum: 0.9  weight_decay: 0.0005  lr_policy: "inv"  gamma: 0.0001  power: 0.75
    snapshot: 5000  snapshot_prefix: "lenet"  solver_mode: CPU
"""


def time_lenet_tutorial(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    archives, steps = (
        [path.absolute() for path in datatools.fetch("mnist")],
        config.select_size(10_000, 2),
    )
    contenders: dict[str, Contender] = {
        "`datatools caffe`, `trainer caffe`": _make_tutorial_contender(
            config, archives, steps, build_demitasse_caffe_command
        ),
        **_make_caffe_contenders(config, archives, steps),
        "`trainer run lenet`": partial(_measure_lenet_recipe, config, archives[0].parent, steps),
    }
    tutorial_summary, peer_summary, recipe_summary = run_interleaved(
        config.get_round_count(), contenders
    ).values()
    for demitasse_summary in (tutorial_summary, recipe_summary):
        yield ComparisonRow(
            "Caffe's LeNet tutorial, whole commands", demitasse_summary, peer_summary, Target(5)
        )


def _make_caffe_contenders(
    config: BenchmarkConfig, archives: list[Path], steps: int
) -> dict[str, Contender]:
    if not config.extrapolate:
        return {"Caffe": _make_tutorial_contender(config, archives, steps, build_caffe_command)}
    step_count = min(steps, 999)  # with 2 of the 21 tests
    contender = _make_tutorial_contender(
        config, archives, step_count, build_caffe_command, steps / step_count
    )
    name = f"Caffe, extrapolated from {step_count} steps"

    def measure_seconds(round_index: int) -> Measurement:
        measurement = contender(round_index)
        assert measurement
        return Measurement(measurement.seconds)

    return {name: measure_seconds}


def _measure_lenet_recipe(
    config: BenchmarkConfig, download_directory: Path, steps: int, _round_index: int
) -> Measurement:
    directory = config.make_directory()
    (directory / "mnist").symlink_to(download_directory)
    program = build_module_command("trainer", DATATOOLS_ROOT="data", DATATOOLS_MIRROR=directory)
    command = [*program, "run", "lenet", f"--steps={steps}", *CPU_FLOAT32, "--json"]
    result = run_command(command, directory, track_memory=True)
    return Measurement(result.seconds, result.parse_json()["test_accuracy"], result.megabytes)


def _make_tutorial_contender(
    config: BenchmarkConfig,
    archives: list[Path],
    steps: int,
    build_command: Callable[[str], list[str]],
    training_factor: float = 1,
) -> Contender:
    convert, train = build_command("convert_mnist_data"), build_command("caffe")

    def run_tutorial(_round_index: int) -> Measurement:
        directory, seconds = config.make_directory(), 0.0
        for path in archives:
            (directory / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
        for split, split_archives in (("train", archives[:2]), ("test", archives[2:])):
            arguments = [*(path.stem for path in split_archives), split, "--backend=lmdb"]
            seconds += run_command([*convert, *arguments], directory).seconds
        scale = "scale: 0.00390625"
        data_layers = make_data_layer("train", 64, scale, "TRAIN") + make_data_layer(
            "test", 100, scale, "TEST"
        )
        (directory / "net").write_text(data_layers + caffe_nets.make_lenet())
        (directory / "solver").write_text(_SOLVER.format(steps=steps))
        result = run_command([*train, "train", "--solver=solver"], directory, track_memory=True)
        accuracy = float(re.findall(r"accuracy = (\S+)", result.log)[-1])
        return Measurement(seconds + training_factor * result.seconds, accuracy, result.megabytes)

    return run_tutorial


BENCHMARKS: dict[str, Benchmark] = {"lenet": time_lenet_tutorial}
