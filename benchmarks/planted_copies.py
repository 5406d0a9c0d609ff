"""Plants copies in real data, and scores what `datatools audit` finds.

The audit's thresholds were chosen on the first half of the training splits of MNIST and CIFAR-10,
so the copies here are of images from the second half.
"""

import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.Image import Resampling

from datatools.core.records import Batch, Source, Split
from datatools.formats import datum
from datatools.storage.writer import write_dataset

Images = NDArray[np.uint8]  # N, H, W, C
Perturbation = Callable[[Image.Image], Image.Image]
RecordLocation = tuple[str, int]


def compress_jpeg(image: Image.Image, quality: int) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer)


def resize_and_restore(
    image: Image.Image, scale: float, resampling: Resampling, quality: int = 0
) -> Image.Image:
    resized = image.resize((round(image.width * scale), round(image.height * scale)), resampling)
    return (compress_jpeg(resized, quality) if quality else resized).resize(image.size, resampling)


PERTURBATIONS: dict[str, Perturbation] = {
    "exact": lambda image: image,
    **{f"JPEG {quality}": partial(compress_jpeg, quality=quality) for quality in (95, 75, 50, 30)},
    "half, bilinear": partial(resize_and_restore, scale=0.5, resampling=Resampling.BILINEAR),
    "half, Lanczos": partial(resize_and_restore, scale=0.5, resampling=Resampling.LANCZOS),
    "three quarters, bicubic": partial(
        resize_and_restore, scale=0.75, resampling=Resampling.BICUBIC
    ),
    "three quarters, JPEG 75": partial(
        resize_and_restore, scale=0.75, resampling=Resampling.BICUBIC, quality=75
    ),
    "double, bilinear": partial(resize_and_restore, scale=2, resampling=Resampling.BILINEAR),
    "triple, JPEG 75": partial(
        resize_and_restore, scale=3, resampling=Resampling.BICUBIC, quality=75
    ),
}


@dataclass(frozen=True)
class PlantedDataset:
    splits: dict[str, Images]
    copies: list[
        tuple[str, RecordLocation, RecordLocation]
    ]  # the perturbation, the original and the copy

    def score_audit(self, report: Mapping[str, Any]) -> tuple[dict[str, float], float]:
        """Return the recall of each perturbation, and the fraction of falsely grouped images.

        Duplicates that the data already had count as false positives, so that is an upper bound.
        """
        original_by_copy = {copy: original for _, original, copy in self.copies}
        detected: set[tuple[str, RecordLocation]] = set()
        false_positives: set[RecordLocation] = set()
        for finding_type in ("duplicates", "leaks"):
            for members in report[finding_type]:
                group = {(member["split"], member["index"]) for member in members}
                detected |= {
                    (finding_type, location)
                    for location in group
                    if original_by_copy.get(location) in group
                }
                if len({original_by_copy.get(location, location) for location in group}) > 1:
                    false_positives |= group
        hits: dict[str, list[bool]] = {}
        for perturbation, _, copy in self.copies:
            finding_type = "duplicates" if copy[0] == "train" else "leaks"
            hits.setdefault(perturbation, []).append((finding_type, copy) in detected)
        image_count = sum(map(len, self.splits.values()))
        return {
            perturbation: sum(outcomes) / len(outcomes) for perturbation, outcomes in hits.items()
        }, len(false_positives) / image_count


def apply_perturbation(pixels: Images, perturbation: Perturbation) -> Images:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    return np.asarray(perturbation(image)).reshape(pixels.shape)


def plant_copies(
    train: Images,
    test: Images,
    copies_per_perturbation: int,
    perturbations: Mapping[str, Perturbation] = PERTURBATIONS,
) -> PlantedDataset:
    """Add perturbed copies of training images, alternately to the train and test splits."""
    half = len(train) // 2
    originals = (
        half
        + np.random.default_rng(1).permutation(half)[: copies_per_perturbation * len(perturbations)]
    )
    splits = {"train": list(train), "test": list(test)}
    copies = []
    for index, original in enumerate(originals.tolist()):
        name, split = (
            list(perturbations)[index // copies_per_perturbation],
            ("train", "test")[index % 2],
        )
        copies.append((name, ("train", original), (split, len(splits[split]))))
        splits[split].append(apply_perturbation(train[original], perturbations[name]))
    return PlantedDataset({split: np.array(images) for split, images in splits.items()}, copies)


def write_planted_dataset(output_directory: Path, splits: Mapping[str, Images]) -> Path:
    """Write images as a data set of one class."""

    def iterate_batches(images: Images) -> Iterator[Batch]:
        for start in range(0, len(images), 1000):
            pixels = np.ascontiguousarray(images[start : start + 1000].transpose(0, 3, 1, 2))
            labels = np.zeros(len(pixels), np.int32)
            keys = [b"%08d" % index for index in range(start, start + len(pixels))]
            yield Batch(keys, datum.encode_batch(pixels, labels), pixels, labels)

    _, height, width, channel_count = splits["train"].shape
    source = Source(
        name="planted",
        shape=(height, width, channel_count),
        channels="rgb" if channel_count == 3 else "gray",
        classes=("all",),
        splits={
            split: Split(iterate_batches(images), len(images)) for split, images in splits.items()
        },
        origin="planted copies",
        verified=False,
    )
    write_dataset(source, output_directory, ["lmdb"])
    return output_directory
