"""`linear_probe` and `finetune`, beside the same backbones in PyTorch.

`BENCHMARK_PHOTOS` and `BENCHMARK_FINETUNE_IMAGES` list directories, separated as in `PATH`, each
with `train/<class>/` and `test/<class>/`. Run them once first, to download the backbones.
"""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.commands import BenchmarkSkipped, build_module_command, run_command
from benchmarks.contenders import ALLOCATOR_ENVIRONMENT, CPU_FLOAT32
from benchmarks.harness import Benchmark, BenchmarkConfig, Measurement, run_interleaved
from benchmarks.results import ComparisonRow, Target
from datatools.utils.formatting import pluralize

EFFICIENTNET = "timm/efficientnet_b0.ra_in1k"
DINOV2 = "facebook/dinov2-small"
_PASS_RATIOS = {
    "timm/mobilenetv3_large_100.ra_in1k": 2,
    EFFICIENTNET: 1.8,
    "timm/resnet18.a1_in1k": 1,
    DINOV2: 1,
}
# For fine-tuning: the input size, and the most accurate options that we found.
_PEER_ARGUMENTS = {
    EFFICIENTNET: (128, "--rate=5e-4", "--frozen-norm"),
    DINOV2: (126, "--rate=1e-5"),
}
_MAX_PEER_EPOCHS = 3


def time_backbone_passes(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    def measure_pass(command: list[str], _round_index: int) -> Measurement:
        return Measurement(run_command(command).parse_json()["seconds"])

    for backbone, ratio in _PASS_RATIOS.items():
        command = [*build_module_command("benchmarks.backbone_pass"), backbone, "224"]
        contenders = {
            f"`{backbone}`": partial(measure_pass, command),
            "PyTorch": partial(measure_pass, _build_peer_command("pass", backbone, 224)),
        }
        result, peer_result = run_interleaved(config.get_round_count(1), contenders).values()
        yield ComparisonRow("A backbone's pass, one image", result, peer_result, Target(ratio))


def time_linear_probe(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    cache = config.make_directory()
    warm_up = build_module_command("benchmarks.backbone_pass", DEMITASSE_CACHE=cache)
    run_command([*warm_up, EFFICIENTNET, "224"])
    for photos in list_directories("BENCHMARK_PHOTOS"):
        options = [f"--data={photos}", f"--set=model.backbone={EFFICIENTNET}"]
        run_probe = partial(_measure_recipe, config.make_directory(), cache, "linear_probe")
        peer_command = _build_peer_command("probe", EFFICIENTNET, 224, photos)
        contenders = {
            "`linear_probe`, EfficientNet-B0": partial(run_probe, options, True),
            "A second run": partial(run_probe, [*options, "--set=label_smoothing=0.1"], False),
            "PyTorch, logistic regression": partial(_measure_command, peer_command),
        }
        first, second, peer = run_interleaved(config.get_round_count(1), contenders).values()
        job = f"From the files of {photos.name} to a model"
        yield ComparisonRow(job, first, peer, Target(1.3))
        yield ComparisonRow(job, second, peer, Target(3))


def time_default_probe(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    """This includes the backbone's conversion, as a user's first run does."""
    for photos in list_directories("BENCHMARK_PHOTOS")[:1]:
        directories = config.make_directory(), config.make_directory()
        contender = partial(
            _measure_recipe, *directories, "linear_probe", [f"--data={photos}"], True
        )
        [result] = run_interleaved(1, {"`linear_probe`, the first run": contender}).values()
        yield ComparisonRow(f"From the files of {photos.name} to a model", result)


def time_finetune(backbone: str, config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    """The peer gets one more epoch at a time, until it is as accurate as `finetune`.

    The images must be 32x32, which the recipes enlarge to the peer's size.
    """
    cache, backbone_option = config.make_directory(), f"--set=model.backbone={backbone}"
    for images in list_directories("BENCHMARK_FINETUNE_IMAGES"):
        peer_command = _build_peer_command("finetune", backbone, *_PEER_ARGUMENTS[backbone], images)
        _convert_frozen_layers(config, cache, images, backbone_option)
        run_recipe = partial(_measure_recipe, config.make_directory(), cache)
        options = [f"--data={images}", backbone_option]
        contenders = {
            f"`{recipe}`, `{backbone}`": partial(run_recipe, recipe, options, True)
            for recipe in ("linear_probe", "finetune")
        }
        probe, finetune = run_interleaved(config.get_round_count(1), contenders).values()
        assert probe.accuracy and finetune.accuracy
        job, target = f"Fine-tuning on {images.name}", Target(2, probe.accuracy.middle + 0.03)
        yield ComparisonRow(job, probe)
        for epochs in range(1, _MAX_PEER_EPOCHS + 1):
            name = f"PyTorch, all layers, {pluralize(epochs, 'epoch')}"
            contender = partial(_measure_command, [*peer_command, f"--epochs={epochs}"])
            [peer] = run_interleaved(config.get_round_count(1), {name: contender}).values()
            assert peer.accuracy
            if peer.accuracy.middle >= finetune.accuracy.middle or epochs == _MAX_PEER_EPOCHS:
                yield ComparisonRow(job, finetune, peer, target)
                break
            yield ComparisonRow(job, finetune, peer)


def _convert_frozen_layers(config: BenchmarkConfig, cache: Path, images: Path, option: str) -> None:
    """Fill `cache` with the conversions and kernels of both recipes, by runs on a few `images`."""
    directory = config.make_directory()
    for split in ("train", "test"):
        for class_directory in (images / split).iterdir():
            target = directory / "images" / split / class_directory.name
            target.mkdir(parents=True)
            for path in sorted(class_directory.iterdir())[:2]:
                shutil.copy(path, target)
    for recipe in ("linear_probe", "finetune"):
        _measure_recipe(directory, cache, recipe, ["--data=images", option], True, 0)


def list_directories(variable: str) -> list[Path]:
    """Return the directories that an environment variable lists, or skip the benchmark."""
    if not os.environ.get(variable):
        raise BenchmarkSkipped(f"{variable} does not name a directory of images")
    return [Path(entry).absolute() for entry in os.environ[variable].split(os.pathsep)]


def _build_peer_command(*arguments: Any) -> list[str]:
    if not all(map(find_spec, ("timm", "transformers", "sklearn"))):
        raise BenchmarkSkipped("the peer needs timm, transformers and scikit-learn")
    program = build_module_command("benchmarks.peers.pytorch.pretrained", **ALLOCATOR_ENVIRONMENT)
    return [*program, *map(str, arguments)]


def _measure_recipe(
    directory: Path, cache: Path, recipe: str, options: list[str], is_cold: bool, round_index: int
) -> Measurement:
    """A cold run converts the image files and computes every feature."""
    if is_cold:
        for path in cache.glob("features/*.sqlite"):
            path.unlink()
    data_root = directory / f"data-{recipe}-{round_index}"
    program = build_module_command("trainer", DATATOOLS_ROOT=data_root, DEMITASSE_CACHE=cache)
    command = [*program, "run", recipe, *options, *CPU_FLOAT32, "--json"]
    return _measure_command(command, round_index, directory)


def _measure_command(
    command: list[str], _round_index: int, directory: Path | None = None
) -> Measurement:
    result = run_command(command, directory, track_memory=True)
    return Measurement(result.seconds, result.parse_json()["test_accuracy"], result.megabytes)


BENCHMARKS: dict[str, Benchmark] = {
    "pass": time_backbone_passes,
    "probe": time_linear_probe,
    "default": time_default_probe,
    "finetune": partial(time_finetune, DINOV2),
    "finetune_efficientnet": partial(time_finetune, EFFICIENTNET),
}
