"""The benchmarks' input data: catalog data sets, and files generated from them."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.harness import BenchmarkConfig
from datatools.conversion.resolver import resolve_dataset

_PHOTO_SIZE, _DISTINCT_PHOTO_COUNT = (2048, 1536), 8


def is_official_dataset(name: str) -> bool:
    return resolve_dataset(name).manifest.verified


def get_resnet20_reference_accuracy() -> float | None:
    """Return the full recipe's accuracy in PyTorch, which is known only for the JPEG copy."""
    return None if is_official_dataset("cifar10") else 0.883


def get_dataset_title(name: str) -> str:
    """Return the table's name for `mnist` or `cifar10`."""
    if name == "mnist":
        return "MNIST"
    return "CIFAR-10" if is_official_dataset(name) else "CIFAR-10 (JPEG copy)"


def read_split_arrays(name: str, split: str) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    records = resolve_dataset(name).records(split)
    return records.images(np.arange(len(records))), records.labels


def write_cifar10_binaries(config: BenchmarkConfig) -> Path:
    """Write `cifar10` in the layout of its published binary files, and return their directory."""
    directory = config.make_directory()
    for split, names in (
        ("train", [f"data_batch_{index}" for index in "12345"]),
        ("test", ["test_batch"]),
    ):
        images, labels = read_split_arrays("cifar10", split)
        pixels = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
        rows = np.column_stack([labels.astype(np.uint8), pixels])
        for name, file_rows in zip(names, np.split(rows, len(names)), strict=True):
            (directory / f"{name}.bin").write_bytes(file_rows.tobytes())
    return directory


@cache
def write_thumbnail_list(config: BenchmarkConfig) -> Path:
    """Write the training images of `cifar10` as JPEG files, and return their Caffe list file."""
    directory, (images, labels) = config.make_directory(), read_split_arrays("cifar10", "train")
    count = config.select_size(len(images), 200)
    for index in range(count):
        Image.fromarray(images[index]).save(directory / f"{index}.jpg")
    return _write_list_file(directory, labels[:count].tolist())


def write_photograph_list(config: BenchmarkConfig) -> Path:
    """Write 3-megapixel JPEG files, and return their Caffe list file."""
    directory, count = config.make_directory(), config.select_size(400, 2)
    for index in range(count):
        if index < _DISTINCT_PHOTO_COUNT:
            _generate_photograph(index).save(directory / f"{index}.jpg", quality=90)
        else:
            shutil.copy(
                directory / f"{index % _DISTINCT_PHOTO_COUNT}.jpg", directory / f"{index}.jpg"
            )
    return _write_list_file(directory, [index % 2 for index in range(count)])


@cache
def write_tile_list(config: BenchmarkConfig, side: int, count: int) -> Path:
    """Write square JPEG files that decode as fast as photographs, and return their list file."""
    directory, photograph = config.make_directory(), _generate_photograph(0)
    corners = np.random.default_rng(0).integers(np.subtract(_PHOTO_SIZE, side), size=(count, 2))
    for index, (left, top) in enumerate(corners.tolist()):
        tile = photograph.crop((left, top, left + side, top + side))
        tile.save(directory / f"{index}.jpg", quality=90)
    return _write_list_file(directory, [index % 10 for index in range(count)])


def _write_list_file(directory: Path, labels: list[int]) -> Path:
    path = directory / "images.txt"
    path.write_text("".join(f"{index}.jpg {label}\n" for index, label in enumerate(labels)))
    return path


def _generate_photograph(seed: int) -> Image.Image:
    """Generate multi-scale noise, which compresses about as well as a photograph."""
    rng = np.random.default_rng(seed)
    width, height = _PHOTO_SIZE
    pixels = rng.normal(128, 4, (height, width, 1))
    for cell_size, std in ((256, 40), (64, 20), (16, 12), (4, 7)):
        noise = rng.normal(128, std, (height // cell_size, width // cell_size, 3)).clip(0, 255)
        octave = Image.fromarray(noise.astype(np.uint8)).resize(_PHOTO_SIZE)
        pixels = pixels + np.asarray(octave) - 128
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
