"""A float32 training step of nets that no shipped recipe has, on a CPU, beside PyTorch.

Run them once first, to download the backbones.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import datatools
from benchmarks import recipes
from benchmarks.commands import build_module_command, run_command
from benchmarks.contenders import (
    ALLOCATOR_ENVIRONMENT,
    CPU_FLOAT32,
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
from benchmarks.inputs import write_tile_list
from benchmarks.results import ComparisonRow, Target

_IMAGE_COUNT = 128


@dataclass(frozen=True)
class WidthCase:
    title: str
    backbone: str | None  # None selects the VGG-style net
    peer_network: str
    image_size: int = 224
    batch_size: int = 16
    steps: int = 4  # timed steps, which follow as many warm-up steps


CASES = {
    "resnet18": WidthCase("ResNet-18", "timm/resnet18.a1_in1k", "resnet18"),
    "efficientnet": WidthCase("EfficientNet-B0", "timm/efficientnet_b0.ra_in1k", "efficientnet_b0"),
    "mobilenet": WidthCase(
        "MobileNetV3-Large", "timm/mobilenetv3_large_100.ra_in1k", "mobilenetv3_large_100", steps=6
    ),
    "vit": WidthCase(
        "ViT-S/14 (DINOv2)",
        "facebook/dinov2-small",
        "vit_small_patch14_dinov2",
        batch_size=8,
        steps=3,
    ),
    "vgg": WidthCase("VGG-style net", None, "vgg", image_size=64, batch_size=64),
}


def time_training_step(case: WidthCase, config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    list_file = write_tile_list(config, case.image_size, _IMAGE_COUNT)
    dataset = datatools.convert(list_file, out=config.make_directory() / "data").path
    steps, batch_size = config.select_size(case.steps, 1), config.select_size(case.batch_size, 2)

    def measure_peer_step(mode: str, _round_index: int) -> Measurement:
        command = build_module_command("benchmarks.peers.pytorch.width", **ALLOCATOR_ENVIRONMENT)
        arguments = mode, case.peer_network, dataset, batch_size, 2 * steps
        return Measurement(
            run_command([*command, *map(str, arguments)]).parse_json()["step_seconds"]
        )

    recipe = Path(recipes.__file__).with_name("backbone.py" if case.backbone else "vgg.py")
    options = [*CPU_FLOAT32, f"--data={dataset}", f"--set=batch_size={batch_size}"]
    options += [f"--set=model.backbone={case.backbone}"] if case.backbone else []
    contenders = {
        "`trainer run`": make_trainer_step_contender(config, str(recipe), steps, *options)
    }
    for name, mode in select_pytorch_modes(config).items():
        contenders[name] = partial(measure_peer_step, mode)
    result, *peer_results = run_interleaved(config.get_round_count(), contenders).values()
    job = f"{case.title} step, {case.image_size}x{case.image_size}, batch {batch_size}"
    yield ComparisonRow(job, result, select_fastest(peer_results), Target(1))


BENCHMARKS: dict[str, Benchmark] = {
    name: partial(time_training_step, case) for name, case in CASES.items()
}
