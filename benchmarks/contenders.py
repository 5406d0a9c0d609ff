"""Starts `trainer run` and the PyTorch peers, and reads their timings."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import trainer
from benchmarks.commands import build_module_command, run_command
from benchmarks.harness import BenchmarkConfig, Contender, Measurement
from trainer.runs import checkpoints

CPU_FLOAT32 = ("--device=cpu", "--precision=float32")
CPU_MODES = ("eager", "compiled")
# Without these, glibc returns PyTorch's large tensors to the system after every step.
ALLOCATOR_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": 2_000_000_000,
    "MALLOC_TRIM_THRESHOLD_": 4_000_000_000,
    "MALLOC_TOP_PAD_": 256 << 20,
}
MODE_NAMES = {
    "eager": "PyTorch eager",
    "compiled": "`torch.compile`",
    "graphs": "`torch.compile`, the whole step in one CUDA graph",
}


def train_recipe(
    config: BenchmarkConfig, recipe: str, *options: str, **environment: object
) -> trainer.Run:
    """Run `trainer run` in a subprocess with `environment` set, and open the finished run."""
    run_directory = config.make_directory() / "run"
    run_command(
        [
            *build_module_command("trainer", **environment),
            "run",
            recipe,
            f"--out={run_directory}",
            *options,
        ]
    )
    return trainer.open_run(run_directory)


def build_two_checkpoint_options(steps: int) -> list[str]:
    """Return the options that train for `2 * steps`, with a checkpoint after each half."""
    return [f"--steps={2 * steps}", f"--set=checkpoint_every={steps}"]


def measure_second_half(run_directory: Path) -> Measurement:
    """Return the mean step time between a run's two checkpoints, by the run's own clock."""
    first, second = (np.load(path) for path in checkpoints.list_checkpoints(run_directory))
    seconds, steps = (float(second[key] - first[key]) for key in ("train_seconds", "step"))
    return Measurement(seconds / steps)


def make_trainer_step_contender(
    config: BenchmarkConfig, recipe: str, steps: int, *options: str
) -> Contender:
    return lambda _round_index: measure_second_half(
        train_recipe(config, recipe, *build_two_checkpoint_options(steps), *options).path
    )


def run_pytorch_peer(method: str, mode: str, *options: str, **environment: object) -> Any:
    command = build_module_command(
        "benchmarks.peers.pytorch", **ALLOCATOR_ENVIRONMENT, **environment
    )
    return run_command([*command, method, f"--mode={mode}", *options]).parse_json()


def select_pytorch_modes(
    config: BenchmarkConfig, modes: Sequence[str] = CPU_MODES
) -> dict[str, str]:
    """Return the `modes` that `--without` does not exclude, by their names in the table."""
    return {MODE_NAMES[mode]: mode for mode in modes if mode not in config.without}


def make_pytorch_step_contenders(
    modes: dict[str, str], method: str, steps: int, *options: str, timing_key: str = "step_seconds"
) -> dict[str, Contender]:
    """Return a contender for each mode, which trains for `2 * steps` and times the second half."""

    def measure_step(mode: str, _round_index: int) -> Measurement:
        return Measurement(
            run_pytorch_peer(method, mode, f"--steps={2 * steps}", "--no-test", *options)[
                timing_key
            ]
        )

    return {name: partial(measure_step, mode) for name, mode in modes.items()}
