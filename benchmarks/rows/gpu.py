"""The shipped recipes on a GPU: whether they repeat and resume, and their speed beside PyTorch."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import trainer
from benchmarks import inputs, machine
from benchmarks.commands import BenchmarkError, BenchmarkSkipped, build_module_command, run_command
from benchmarks.contenders import (
    MODE_NAMES,
    build_two_checkpoint_options,
    make_pytorch_step_contenders,
    make_trainer_step_contender,
    measure_second_half,
    run_pytorch_peer,
    select_pytorch_modes,
    train_recipe,
)
from benchmarks.harness import (
    Benchmark,
    BenchmarkConfig,
    Measurement,
    run_interleaved,
    select_fastest,
    summarize_measurements,
)
from benchmarks.results import ComparisonRow, ContenderResult, Target
from benchmarks.rows.steps import CASES
from trainer.config import recipe_files
from trainer.runs import checkpoints
from trainer.utils import hardware

_TIMED_STEPS = {"resnet20": 500, "lenet": 3_000, "mlp": 4_000}
_TARGETS = {"compiled": Target(ratio=2), "graphs": Target(ratio=1)}
_RECIPES_WITH_DOWNLOADS = {"linear_probe", "finetune"}
_NARROW_MODEL_OPTION = "--set=model.widths=[24, 24, 24]"
_CHECKED_STEPS, _REHEARSAL_BATCH_SIZE = 20, 4
_AIRBENCH_OPTIONS = (
    *("--epochs=8", "--batch=2000", "--widths", "64", "256", "256"),
    *("--activation=gelu", "--muon-rate=0.24", "--shifts"),
)


def check_reproducibility(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    """Nothing is timed here, so the recipes are checked side by side."""
    options, _, label = _get_device_options(config)
    options += build_two_checkpoint_options(config.select_size(_CHECKED_STEPS, 1))

    def check_recipe(recipe: str) -> ComparisonRow:
        # Each run compiles for itself, or a cache would hide a compiler that varies.
        cache_directories = [config.make_directory(), config.make_directory()]
        recipe_options = [*options]
        if config.quick and recipe.startswith("cifar10"):
            recipe_options += [_NARROW_MODEL_OPTION, "--set=test_shifts=false"]
        runs = [
            train_recipe(config, recipe, *recipe_options, DEMITASSE_CACHE=cache_directory)
            for cache_directory in cache_directories
        ]
        runs.append(_resume_from_middle(runs[-1], cache_directories[-1]))
        if len({run.weights_sha256 for run in runs}) > 1:
            hashes = ", ".join(str(run.weights_sha256) for run in runs)
            raise BenchmarkError(f"{recipe} ended with {hashes}: first, repeated and resumed")
        name = f"`{recipe} --engine {config.engine}`: the same bits"
        return ComparisonRow(f"Repeated and resumed, {label}", ContenderResult(name, len(runs)))

    recipes = sorted(recipe_files.list_shipped_recipes().keys() - _RECIPES_WITH_DOWNLOADS)
    with ThreadPoolExecutor(hardware.count_physical_cores()) as pool:
        yield from pool.map(check_recipe, recipes)


def time_step(recipe: str, config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    if config.quick_check and recipe == "mlp":
        raise BenchmarkSkipped("it has no target, so --quick-check leaves it out")
    options, peer_options, label = _get_device_options(config)
    steps = config.select_size(_TIMED_STEPS[recipe], 1)
    modes = select_pytorch_modes(
        config, ["compiled", "graphs"] if config.device == "gpu" else ["eager"]
    )
    contenders = {
        f"`--engine {config.engine}`": make_trainer_step_contender(config, recipe, steps, *options)
    }
    contenders |= make_pytorch_step_contenders(modes, recipe, steps, *peer_options)
    summary, *peer_summaries = run_interleaved(config.get_round_count(), contenders).values()
    for peer_summary in peer_summaries:
        target = None if recipe == "mlp" else _TARGETS.get(modes[peer_summary.name])
        yield ComparisonRow(f"{CASES[recipe].job}, {label}", summary, peer_summary, target)


def time_cifar10_gpu(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    """Each contender runs with an empty compilation cache, then with each seed on a warm one."""
    options, peer_options, label = _get_device_options(config)
    peer_options = [*_AIRBENCH_OPTIONS, *peer_options]
    steps = config.select_size(
        run_command(
            [*build_module_command("trainer"), "summary", "cifar10_gpu", "--json"]
        ).parse_json()["steps"],
        2,
    )
    options += [f"--steps={steps}", f"--set=checkpoint_every={(steps + 1) // 2}"]
    if config.quick:
        options += [_NARROW_MODEL_OPTION]
        peer_options += ["--steps=2", "--widths", "24", "24", "24"]

    def run_trainer(cache_directory: Path, seed: int) -> Measurement:
        run = train_recipe(
            config, "cifar10_gpu", *options, f"--seed={seed}", DEMITASSE_CACHE=cache_directory
        )
        return Measurement(steps * (measure_second_half(run.path).seconds or 0), run.test_accuracy)

    def run_peer(mode: str, cache_directory: Path, seed: int) -> Measurement:
        arguments = [*peer_options, f"--seed={seed}"]
        result = run_pytorch_peer(
            "airbench", mode, *arguments, TORCHINDUCTOR_CACHE_DIR=cache_directory
        )
        return Measurement(result["steps"] * result["step_seconds"], result["accuracy"])

    contenders = {
        f"`cifar10_gpu --engine {config.engine}`": partial(run_trainer, config.make_directory())
    }
    for mode in ["eager", "graphs"] if config.device == "gpu" else ["eager"]:
        name = f"airbench's method in {MODE_NAMES[mode]}"
        contenders[name] = partial(run_peer, mode, config.make_directory())
    step_summaries, cold_summaries, warm_summaries = [], [], []
    for name, contender in contenders.items():
        measurements, wall_times = [], []
        for seed in range(1 + config.get_seed_count(3)):
            start = time.perf_counter()
            measurements.append(contender(seed))
            wall_times.append(Measurement(time.perf_counter() - start))
        step_summaries.append(summarize_measurements(name, measurements))
        cold_summaries.append(summarize_measurements(name, wall_times[:1]))
        warm_summaries.append(summarize_measurements(name, wall_times[1:]))
    for job, (summary, *peer_summaries), ratio in (
        ("time in steps", step_summaries, 1.3),
        ("whole command, cold cache", cold_summaries, 2),
        ("whole command, warm cache", warm_summaries, 2),
    ):
        peer_summary = select_fastest(peer_summaries)
        target = Target(ratio, peer_summary.accuracy.middle if peer_summary.accuracy else None)
        yield ComparisonRow(
            f"{inputs.get_dataset_title('cifar10')}, {job}, {label}", summary, peer_summary, target
        )


def _get_device_options(config: BenchmarkConfig) -> tuple[list[str], list[str], str]:
    """Our options and PyTorch's for the device, and the table's label for it."""
    is_gpu = config.device == "gpu"
    if is_gpu and not machine.get_gpu_name():
        raise BenchmarkSkipped("there is no GPU here. --device cpu rehearses this without one.")
    precision = config.precision or ("bfloat16" if is_gpu else "float32")
    options = [f"--device={config.device}", f"--engine={config.engine}", "--tuning=gpu"]
    peer_options = [f"--device={'cuda' if is_gpu else 'cpu'}"]
    if not is_gpu:  # a CPU is 30 to 100 times slower at the GPU's convolutions
        options += [f"--set=batch_size={_REHEARSAL_BATCH_SIZE}", "--data=mnist-sample"]
        peer_options.append(f"--batch={_REHEARSAL_BATCH_SIZE}")
    return (
        [*options, f"--precision={precision}"],
        [*peer_options, f"--precision={precision}"],
        f"{precision}, {'GPU' if is_gpu else 'rehearsed on a CPU'}",
    )


def _resume_from_middle(run: trainer.Run, cache_directory: Path) -> trainer.Run:
    """Restore the run directory to its state after a kill in the second half, and resume."""
    middle_step = run.steps // 2
    checkpoints.list_checkpoints(run.path)[-1].unlink()
    replace(run, status="running", step=middle_step, weights_sha256=None, test_accuracy=None).save()
    log = run_command(
        [*build_module_command("trainer", DEMITASSE_CACHE=cache_directory), "resume", run.path]
    ).log
    if f"at step {middle_step:,}" not in log:
        raise BenchmarkError(
            f"`trainer resume` did not start from step {middle_step:,}:\n{log[-2000:]}"
        )
    return trainer.open_run(run.path)


# The most important come first, since a GPU may be available for minutes only.
BENCHMARKS: dict[str, Benchmark] = {
    "repeat": check_reproducibility,
    "resnet20": partial(time_step, "resnet20"),
    "lenet": partial(time_step, "lenet"),
    "cifar10_gpu": time_cifar10_gpu,
    "mlp": partial(time_step, "mlp"),
}
