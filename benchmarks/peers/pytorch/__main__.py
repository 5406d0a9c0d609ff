"""Train by one method in PyTorch, and print the times and the test accuracy as JSON.

The data is read and normalised before the clock starts.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import click
import torch

from benchmarks.peers.pytorch import shipped
from benchmarks.peers.pytorch.airbench import ACTIVATIONS, AirbenchConfig, build_airbench
from benchmarks.peers.pytorch.data import TensorSplit
from benchmarks.peers.pytorch.mnist_record import build_mnist_record
from benchmarks.peers.pytorch.training import (
    MODES,
    TrainingSetup,
    evaluate_and_time,
    train_and_time,
)
from datatools.conversion.resolver import resolve_dataset

METHODS: dict[str, tuple[str, Callable[..., TrainingSetup]]] = {
    "lenet": ("mnist", shipped.build_lenet),
    "mlp": ("mnist", shipped.build_mlp),
    "resnet20": ("cifar10", shipped.build_resnet20),
    "mnist_record": ("mnist", build_mnist_record),
    "airbench": ("cifar10", build_airbench),
}
_airbench_option = partial(click.option, help="For airbench.")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("name", type=click.Choice(list(METHODS)))
@click.option("--mode", type=click.Choice(MODES), default="eager")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu")
@click.option(
    "--precision", type=click.Choice(["float32", "bfloat16", "float16"]), default="float32"
)
@click.option("--seed", default=0)
@click.option("--steps", type=click.IntRange(2), help="Fit the schedule into this many steps.")
@click.option("--test/--no-test", default=True)
@_airbench_option("--widths", type=(int, int, int), default=AirbenchConfig.widths)
@_airbench_option("--epochs", type=float, default=AirbenchConfig.epochs)
@_airbench_option("--batch", default=AirbenchConfig.batch)
@_airbench_option(
    "--activation", type=click.Choice(list(ACTIVATIONS)), default=AirbenchConfig.activation
)
@_airbench_option("--muon-rate", default=AirbenchConfig.muon_rate)
@_airbench_option("--flips/--no-flips", default=AirbenchConfig.flips)
@_airbench_option("--shifts/--no-shifts", default=AirbenchConfig.shifts)
def main(
    name: str,
    mode: str,
    device: str,
    precision: str,
    seed: int,
    steps: int | None,
    test: bool,
    **airbench_options: Any,
) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise click.ClickException(f"PyTorch {torch.__version__} finds no GPU")
    torch.set_flush_denormal(True)  # as TensorFlow does
    if device == "cuda":
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
    torch.manual_seed(seed)
    dataset_name, build_setup = METHODS[name]
    dataset = resolve_dataset(dataset_name)
    splits = [TensorSplit.from_dataset(dataset, split, device) for split in ("train", "test")]
    setup = (
        build_setup(*splits, AirbenchConfig(**airbench_options))
        if build_setup is build_airbench
        else build_setup(*splits)
    )
    report = train_and_time(setup, steps or setup.steps, mode, device, precision)
    report |= evaluate_and_time(setup, splits[1]) if test else {}
    click.echo(json.dumps(report | {"settings": setup.settings}))


if __name__ == "__main__":
    main()
