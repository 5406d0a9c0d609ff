"""Whole conversions, the mean included, beside Caffe's tools. Both flush what they write."""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

import datatools
from benchmarks import inputs
from benchmarks.commands import (
    Command,
    build_caffe_command,
    build_demitasse_caffe_command,
    build_module_command,
)
from benchmarks.harness import Benchmark, BenchmarkConfig, make_command_contender, run_interleaved
from benchmarks.results import ComparisonRow, Target

CommandBuilder = Callable[[str], list[str]]
ScriptBuilder = Callable[[CommandBuilder], list[Command]]


def _compare_converters(
    job: str, rounds: int, target_ratio: float, source: Command, build_script: ScriptBuilder
) -> Iterator[ComparisonRow]:
    """Time `datatools convert`, and one script under Caffe's tools and under ours."""
    contenders = {
        "`datatools convert`": make_command_contender(
            [*build_module_command("datatools"), "convert", "--out=out", *source]
        ),
        "Caffe's tools": make_command_contender(*build_script(build_caffe_command)),
        "`datatools caffe`": make_command_contender(*build_script(build_demitasse_caffe_command)),
    }
    convert_summary, peer_summary, tools_summary = run_interleaved(rounds, contenders).values()
    yield ComparisonRow(job, convert_summary, peer_summary, Target(target_ratio))
    yield ComparisonRow(job, tools_summary, peer_summary)


def time_mnist_conversion(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    directory = datatools.fetch("mnist")[0].absolute().parent

    def build_script(build_command: CommandBuilder) -> list[Command]:
        commands: list[Command] = []
        for prefix in ("train", "t10k"):
            names = [f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"]
            unzip = (
                f"gunzip -c {shlex.quote(f'{directory / name}.gz')} > {name}" for name in names
            )
            commands.append(["sh", "-c", " && ".join(unzip)])
            commands.append([*build_command("convert_mnist_data"), *names, prefix])
        return [*commands, [*build_command("compute_image_mean"), "train", "mean"]]

    job = "MNIST, from the archives"
    return _compare_converters(
        job, config.get_round_count(5), 1.3, ["mnist", "--from", directory], build_script
    )


def time_cifar10_conversion(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    directory = inputs.write_cifar10_binaries(config)

    def build_script(build_command: CommandBuilder) -> list[Command]:
        return [
            [*build_command("convert_cifar_data"), directory, ".", "lmdb"],
            [*build_command("compute_image_mean"), "cifar10_train_lmdb", "mean"],
        ]

    job = f"{inputs.get_dataset_title('cifar10')}, binary files"
    return _compare_converters(
        job, config.get_round_count(5), 1, ["cifar10", "--from", directory], build_script
    )


def time_thumbnail_conversion(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    return _compare_on_list_file(
        "JPEG thumbnails", config.get_round_count(5), 1.5, inputs.write_thumbnail_list(config)
    )


def time_photograph_conversion(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    description = "synthetic 3-megapixel JPEGs, to 224"
    return _compare_on_list_file(
        description, config.get_round_count(), 3, inputs.write_photograph_list(config), side=224
    )


def _compare_on_list_file(
    description: str, rounds: int, target_ratio: float, list_path: Path, side: int = 0
) -> Iterator[ComparisonRow]:
    def build_script(build_command: CommandBuilder) -> list[Command]:
        flags = [f"--resize_height={side}", f"--resize_width={side}"]
        return [
            [*build_command("convert_imageset"), *flags, f"{list_path.parent}/", list_path, "db"],
            [*build_command("compute_image_mean"), "db", "mean"],
        ]

    resize = ["--resize", f"{side}x{side}", "--fit", "squash"] if side else []
    count = len(list_path.read_bytes().splitlines())
    return _compare_converters(
        f"{count:,} {description}", rounds, target_ratio, [list_path, *resize], build_script
    )


BENCHMARKS: dict[str, Benchmark] = {
    "mnist": time_mnist_conversion,
    "cifar10": time_cifar10_conversion,
    "thumbnails": time_thumbnail_conversion,
    "photographs": time_photograph_conversion,
}
