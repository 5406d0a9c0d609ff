"""A float32 training step of the shipped recipes on a CPU, beside PyTorch and Keras `fit`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from benchmarks.commands import build_module_command, run_command
from benchmarks.contenders import (
    CPU_FLOAT32,
    make_pytorch_step_contenders,
    make_trainer_step_contender,
    select_pytorch_modes,
)
from benchmarks.harness import (
    Benchmark,
    BenchmarkConfig,
    Measurement,
    run_interleaved,
    select_fastest,
)
from benchmarks.results import ComparisonRow, Target


@dataclass(frozen=True)
class StepCase:
    job: str
    steps: int  # timed steps
    target_ratio: float


CASES = {
    "lenet": StepCase("LeNet step, batch 64", 300, 2),
    "mlp": StepCase("MLP step, batch 32", 3_000, 2),
    "resnet20": StepCase("ResNet-20 step, batch 128", 16, 1.6),
}
_TRAINER, _JAX, _KERAS = "`trainer run`", "`--engine jax`", "Keras `fit`"


def time_training_step(recipe: str, config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    case, modes = CASES[recipe], select_pytorch_modes(config)
    steps = config.select_size(case.steps, 2)
    contenders = {_TRAINER: make_trainer_step_contender(config, recipe, steps, *CPU_FLOAT32)}
    contenders |= make_pytorch_step_contenders(modes, recipe, steps)
    if "keras" not in config.without:
        contenders[_KERAS] = partial(_measure_keras_step, recipe, steps)
    if "jax" not in config.without:
        contenders[_JAX] = make_trainer_step_contender(
            config, recipe, steps, *CPU_FLOAT32, "--engine=jax"
        )
    summaries = run_interleaved(config.get_round_count(), contenders)
    pytorch_summary = select_fastest(summaries[name] for name in modes)
    yield ComparisonRow(case.job, summaries[_TRAINER], pytorch_summary, Target(case.target_ratio))
    if _KERAS in summaries:
        yield ComparisonRow(case.job, summaries[_TRAINER], summaries[_KERAS])
    if _JAX in summaries:
        yield ComparisonRow(case.job, summaries[_JAX], pytorch_summary)


def _measure_keras_step(recipe: str, steps: int, _round_index: int) -> Measurement:
    fit_command = build_module_command(
        "benchmarks.peers.keras_fit", TF_ENABLE_ONEDNN_OPTS=1, CUDA_VISIBLE_DEVICES=-1
    )
    return Measurement(run_command([*fit_command, recipe, str(steps)]).parse_json())


BENCHMARKS: dict[str, Benchmark] = {recipe: partial(time_training_step, recipe) for recipe in CASES}
