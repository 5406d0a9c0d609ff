"""`trainer eval` and `predict` as whole commands, beside plain Keras and timm scripts.

The `probe` rows use the first directory of `BENCHMARK_PHOTOS`; see `pretrained`.
"""

import itertools
import shutil
from collections.abc import Iterator
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import datatools
from benchmarks.commands import BenchmarkSkipped, build_module_command, run_command
from benchmarks.contenders import ALLOCATOR_ENVIRONMENT, CPU_FLOAT32, train_recipe
from benchmarks.harness import Benchmark, BenchmarkConfig, Measurement, run_interleaved
from benchmarks.results import ComparisonRow, Target
from benchmarks.rows.pretrained import EFFICIENTNET, list_directories
from datatools.conversion.resolver import resolve_dataset
from datatools.storage.dataset import Dataset
from datatools.utils.formatting import pluralize

_PHOTO_COUNT = 1000


@cache
def _prepare_run_and_datasets(config: BenchmarkConfig) -> tuple[Path, list[Dataset]]:
    """A run, and test sets of one image and of many, each stored in every format."""
    directory, mnist = (
        config.make_directory(),
        resolve_dataset("mnist-sample" if config.quick else "mnist"),
    )
    convert = partial(datatools.convert, formats=["lmdb", "npz", "folders"], name="set")
    full_dataset = convert({"test": mnist.get_lmdb_path("test")}, out=directory / "many")
    first_image = next(full_dataset.path.rglob("*.png"))
    (directory / "one.txt").write_text(f"{first_image} {first_image.parent.name}\n")
    single_image_dataset = convert(
        {"test": directory / "one.txt"}, gray=True, out=directory / "one"
    )
    run = train_recipe(config, "lenet", f"--data={mnist.location}", "--steps=100", *CPU_FLOAT32)
    return run.path, [single_image_dataset, full_dataset]


def time_inference(task: str, config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    run_directory, datasets = _prepare_run_and_datasets(config)
    trainer_command, keras_command = (
        [*build_module_command(name, CUDA_VISIBLE_DEVICES=-1), task]
        for name in ("trainer", "benchmarks.peers.keras_inference")
    )
    for dataset in datasets:
        image_directory = dataset.path / "set_images" / "test"
        count = dataset.manifest.splits["test"].count
        is_one_prediction = task == "predict" and count == 1
        if is_one_prediction:
            yield _time_first_prediction(
                "LeNet", [*trainer_command, run_directory, image_directory]
            )
        trainer_input, keras_input = (
            (f"--data={dataset.path}", dataset.path / "set.npz")
            if task == "eval"
            else (image_directory, image_directory)
        )
        contenders = {
            f"`trainer {task}`": partial(
                _measure_command, [*trainer_command, run_directory, trainer_input]
            ),
            "Plain Keras": partial(
                _measure_command, [*keras_command, run_directory / "model.keras", keras_input]
            ),
        }
        demitasse_summary, peer_summary = run_interleaved(
            config.get_round_count(), contenders
        ).values()
        job, target = f"LeNet on {pluralize(count, 'image')}", Target(seconds=0.6)
        yield ComparisonRow(
            job, demitasse_summary, peer_summary, target if is_one_prediction else None
        )


def time_probe_prediction(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    if not find_spec("timm"):
        raise BenchmarkSkipped("the peer needs timm")
    source, directory = list_directories("BENCHMARK_PHOTOS")[0], config.make_directory()
    (photo_directory := directory / "photos" / "all").mkdir(parents=True)
    photo_count = 50 if config.quick else _PHOTO_COUNT
    sources = itertools.islice(itertools.cycle(sorted(source.rglob("*.jpg"))), photo_count)
    photos = [shutil.copy(path, photo_directory / f"{i}.jpg") for i, path in enumerate(sources)]
    options = f"--data={source}", f"--set=model.backbone={EFFICIENTNET}", *CPU_FLOAT32
    run = train_recipe(config, "linear_probe", *options, DATATOOLS_ROOT=directory / "data")
    command = [*build_module_command("trainer", CUDA_VISIBLE_DEVICES=-1), "predict", str(run.path)]
    name, round_count = "An EfficientNet-B0 probe", config.get_round_count()

    yield _time_first_prediction(name, [*command, photos[0]])
    contenders = {"`trainer predict`": partial(_measure_command, [*command, photos[0]])}
    [result] = run_interleaved(round_count, contenders).values()
    yield ComparisonRow(f"{name} on 1 photograph", result, target=Target(seconds=1))

    peer = build_module_command("benchmarks.peers.pytorch.predict", **ALLOCATOR_ENVIRONMENT)
    peer_arguments = EFFICIENTNET, str(run.dataset.shape[0]), str(photo_directory.parent)
    contenders = {
        "`trainer predict`": partial(_measure_command, [*command, photo_directory]),
        "A timm script": partial(_measure_command, [*peer, *peer_arguments]),
    }
    result, peer_result = run_interleaved(config.get_round_count(1), contenders).values()
    yield ComparisonRow(f"{name} on {photo_count:,} photographs", result, peer_result, Target(2))


def _time_first_prediction(model_name: str, command: list[str | Path]) -> ComparisonRow:
    """This command builds the compiled copy that the later ones use."""
    [result] = run_interleaved(
        1, {"`trainer predict`": partial(_measure_command, command)}
    ).values()
    return ComparisonRow(f"{model_name}, the first prediction, which compiles it", result)


def _measure_command(command: list[str | Path], _round_index: int) -> Measurement:
    result = run_command(command, track_memory=True)
    return Measurement(result.seconds, megabytes=result.megabytes)


BENCHMARKS: dict[str, Benchmark] = {
    task: partial(time_inference, task) for task in ("eval", "predict")
} | {"probe": time_probe_prediction}
