"""The time of the record recipes to their accuracy, beside the published methods in PyTorch."""

from collections.abc import Iterator
from functools import partial

from benchmarks import inputs
from benchmarks.commands import build_module_command, run_command
from benchmarks.contenders import (
    CPU_FLOAT32,
    make_pytorch_step_contenders,
    run_pytorch_peer,
    select_pytorch_modes,
    train_recipe,
)
from benchmarks.harness import (
    Benchmark,
    BenchmarkConfig,
    Contender,
    Measurement,
    run_interleaved,
    select_fastest,
)
from benchmarks.results import ComparisonRow, Target
from benchmarks.rows.steps import CASES

_FLIP_DESCRIPTIONS = {True: "test-time flips, with the test timed", False: "no test-time flips"}


def time_mnist_fast(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    contenders = _make_recipe_contenders(config, "mnist_fast", *CPU_FLOAT32)
    contenders |= _make_peer_contenders(config, "mnist_record", "The record recipe", 120)
    demitasse_summary, peer_summary = run_interleaved(
        config.get_seed_count(10), contenders
    ).values()
    yield ComparisonRow(
        f"Training on {inputs.get_dataset_title('mnist')}",
        demitasse_summary,
        peer_summary,
        Target(3, 0.991),
    )


def time_cifar10_fast(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    job = f"Training on {inputs.get_dataset_title('cifar10')}"
    accuracy = inputs.get_resnet20_reference_accuracy()
    contenders = _make_recipe_contenders(config, "cifar10_fast", *CPU_FLOAT32)
    if config.extrapolate:
        eager_mode = {"airbench's method in PyTorch eager, extrapolated from 24 steps": "eager"}
        contenders |= make_pytorch_step_contenders(
            eager_mode, "airbench", 12, *config.airbench, timing_key="projected_seconds"
        )
    else:
        contenders |= _make_peer_contenders(
            config, "airbench", "airbench's method", 8, *config.airbench
        )
    modes = {
        f"The full ResNet-20 recipe, extrapolated from its step in {name}": mode
        for name, mode in select_pytorch_modes(config).items()
    }
    steps = config.select_size(CASES["resnet20"].steps, 1)
    contenders |= make_pytorch_step_contenders(
        modes, "resnet20", steps, timing_key="projected_seconds"
    )
    demitasse_summary, airbench_summary, *resnet_summaries = run_interleaved(
        config.get_seed_count(3), contenders
    ).values()
    yield ComparisonRow(
        job, demitasse_summary, select_fastest(resnet_summaries), Target(20, accuracy)
    )
    yield ComparisonRow(job, demitasse_summary, airbench_summary, Target(2, accuracy))


def _get_length_options(config: BenchmarkConfig) -> list[str]:
    return ["--steps=2"] if config.quick else []


def _make_recipe_contenders(
    config: BenchmarkConfig, recipe: str, *options: str
) -> dict[str, Contender]:
    # The kernels' cache is warm, as that of the peer's compiler is.
    cache: dict[str, object] = {"NUMBA_CACHE_DIR": config.make_directory()}
    train_recipe(config, recipe, *options, "--steps=2", **cache)

    def train_with_seed(seed: int) -> Measurement:
        length_options = _get_length_options(config)
        run = train_recipe(config, recipe, f"--seed={seed}", *options, *length_options, **cache)
        seconds, flips = run.train_seconds, run.recipe.test_flips
        if flips:
            environment = cache | (
                {"CUDA_VISIBLE_DEVICES": -1} if run.engine.device == "cpu" else {}
            )
            seconds += run_command(
                [*build_module_command("benchmarks.scoring", **environment), run.path]
            ).parse_json()
        return Measurement(seconds, run.test_accuracy, name_suffix=_FLIP_DESCRIPTIONS[flips])

    return {f"`{recipe}`": train_with_seed}


def _make_peer_contenders(
    config: BenchmarkConfig, method: str, title: str, trial_steps: int, *options: str
) -> dict[str, Contender]:
    """Return a contender for the PyTorch mode that is fastest in a trial of `trial_steps`."""
    modes = select_pytorch_modes(config)
    name = next(iter(modes))
    if len(modes) > 1:
        steps = config.select_size(trial_steps, 1)
        trials = make_pytorch_step_contenders(
            modes, method, steps, *options, timing_key="projected_seconds"
        )
        for mode_name in list(modes)[1:]:
            trials[mode_name](0)  # fills the compiler's cache, as an earlier run would have
        name = select_fastest(run_interleaved(1, trials).values()).name

    def train_peer_with_seed(mode: str, seed: int) -> Measurement | None:
        if config.peer_seeds and seed >= config.peer_seeds:
            return None
        report = run_pytorch_peer(
            method, mode, f"--seed={seed}", *options, *_get_length_options(config)
        )
        seconds = report["seconds"] + (report["test_seconds"] if report["flips"] else 0)
        name_suffix = f"{report['settings']}, {_FLIP_DESCRIPTIONS[report['flips']]}"
        return Measurement(seconds, report["accuracy"], name_suffix=name_suffix)

    return {f"{title} in {name}": partial(train_peer_with_seed, modes[name])}


BENCHMARKS: dict[str, Benchmark] = {
    "mnist_fast": time_mnist_fast,
    "cifar10_fast": time_cifar10_fast,
}
