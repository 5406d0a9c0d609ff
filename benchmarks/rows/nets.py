"""A training step of Caffe nets, beside real Caffe. The data is noise of each net's shape."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import caffe_nets as nets
from benchmarks.commands import build_caffe_command, build_demitasse_caffe_command, run_command
from benchmarks.harness import Benchmark, BenchmarkConfig, Measurement, run_interleaved
from benchmarks.prototxt import make_data_layer
from benchmarks.results import ComparisonRow
from datatools.caffe_tools import databases
from datatools.formats import datum


@dataclass(frozen=True)
class NetCase:
    title: str
    make_net: Callable[[], str]
    shape: tuple[int, int, int]
    batch_size: int
    steps: int  # timed steps, which follow as many warm-up steps


CASES = {
    "lenet": NetCase("LeNet", nets.make_lenet, (1, 28, 28), 64, 150),
    "siamese": NetCase("Siamese LeNets", nets.make_siamese, (2, 28, 28), 64, 40),
    "autoencoder": NetCase("Autoencoder", nets.make_autoencoder, (1, 28, 28), 100, 60),
    "cifar_quick": NetCase("CIFAR quick", nets.make_cifar_quick, (3, 32, 32), 100, 8),
    "cifar_full": NetCase("CIFAR full", nets.make_cifar_full, (3, 32, 32), 100, 6),
    "cifar_sigmoid_bn": NetCase(
        "CIFAR batch norm", nets.make_cifar_sigmoid_bn, (3, 32, 32), 100, 6
    ),
    "resnet20": NetCase("ResNet-20", nets.make_resnet20, (3, 32, 32), 128, 5),
    "alexnet": NetCase("AlexNet", nets.make_alexnet, (3, 227, 227), 16, 2),
    "googlenet": NetCase("GoogLeNet", nets.make_googlenet, (3, 224, 224), 8, 2),
}


def time_caffe_step(case: NetCase, config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    directory = config.make_directory()
    _write_solver_files(case, config.select_size(case.steps, 1), directory)
    programs = {
        "`trainer caffe`": build_demitasse_caffe_command("caffe"),
        "Caffe": build_caffe_command("caffe"),
    }
    contenders = {
        name: partial(_measure_logged_step, program, directory)
        for name, program in programs.items()
    }
    demitasse_summary, peer_summary = run_interleaved(config.get_round_count(), contenders).values()
    yield ComparisonRow(
        f"{case.title} step, batch {case.batch_size}", demitasse_summary, peer_summary
    )


def _write_solver_files(case: NetCase, steps: int, directory: Path) -> None:
    rng, count = np.random.default_rng(0), 4 * case.batch_size
    values = datum.encode_batch(
        rng.integers(0, 256, (count, *case.shape), np.uint8), np.arange(count) % 2
    )
    databases.write_databases(
        {directory / "db": [([b"%08d" % index for index in range(count)], values)]}, "lmdb"
    )
    (directory / "net").write_text(
        make_data_layer("db", case.batch_size, "scale: 0.004") + case.make_net()
    )
    (directory / "solver").write_text(
        'net: "net" base_lr: 0.0001 momentum: 0.9 weight_decay: 0.0005 lr_policy: "fixed" '
        f"display: {steps} max_iter: {2 * steps + 1} snapshot_after_train: false "
        "solver_mode: CPU"
    )


def _measure_logged_step(program: list[str], directory: Path, _round_index: int) -> Measurement:
    """Train, and return the step time from the last speed that the program logs."""
    log = run_command([*program, "train", "-solver", "solver"], directory).log
    return Measurement(1 / float(re.findall(r"\((\S+) iter/s", log)[-1]))


BENCHMARKS: dict[str, Benchmark] = {
    name: partial(time_caffe_step, case) for name, case in CASES.items()
}
