"""The files of each split of a published data set, with their parser and key format."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from datatools.core.records import Batch, compute_batch_size
from datatools.formats import datum
from datatools.sources.catalog import cifar, idx

Shard = tuple[str, ...]  # the files that are read together: one, or images and labels


@dataclass(frozen=True)
class FileLayout:
    """One published format of a data set.

    Attributes:
        shards: The shards of each split, in record order.
        read_shard: Takes the `SourceFile`s of a shard; returns (N, C, H, W) pixels and N labels.
        key_format: The format of a record's key in Caffe's converter for these files.
    """

    shards: dict[str, list[Shard]]
    read_shard: Callable[..., tuple[NDArray[Any], NDArray[Any]]]
    key_format: bytes

    @property
    def filenames(self) -> list[str]:
        return [name for shards in self.shards.values() for shard in shards for name in shard]

    def iterate_batches(
        self, pixels: NDArray[Any], labels: NDArray[Any], first_index: int
    ) -> Iterator[Batch]:
        """Encode one shard as records.

        Args:
            pixels: The images, of shape (N, C, H, W).
            labels: The labels, of shape (N,).
            first_index: The index of the shard's first record in its split, for the keys.

        Yields:
            The records, in order.
        """
        batch_size = compute_batch_size(math.prod(pixels.shape[1:]))
        for start in range(0, len(labels), batch_size):
            batch_pixels = pixels[start : start + batch_size]
            batch_labels = labels[start : start + batch_size]
            indices = range(first_index + start, first_index + start + len(batch_pixels))
            keys = [self.key_format % index for index in indices]
            values = datum.encode_batch(batch_pixels, batch_labels)
            yield Batch(keys, values, batch_pixels, batch_labels)


def _list_cifar10_shards(suffix: str) -> dict[str, list[Shard]]:
    train_shards: list[Shard] = [(f"data_batch_{n}{suffix}",) for n in range(1, 6)]
    return {"train": train_shards, "test": [(f"test_batch{suffix}",)]}


def _list_cifar100_shards(suffix: str) -> dict[str, list[Shard]]:
    return {split: [(split + suffix,)] for split in ("train", "test")}


_IDX_SHARDS: dict[str, list[Shard]] = {
    split: [(f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte")]
    for split, prefix in (("train", "train"), ("test", "t10k"))
}

LAYOUTS = {
    "idx": [FileLayout(_IDX_SHARDS, idx.read_images_and_labels, b"%08d")],
    "cifar10": [
        FileLayout(
            _list_cifar10_shards(".bin"), partial(cifar.read_binary_batch, label_bytes=1), b"%05d"
        ),
        FileLayout(
            _list_cifar10_shards(""),
            partial(cifar.read_pickled_batch, labels_key="labels"),
            b"%05d",
        ),
    ],
    "cifar100": [
        FileLayout(
            _list_cifar100_shards(".bin"), partial(cifar.read_binary_batch, label_bytes=2), b"%05d"
        ),
        FileLayout(
            _list_cifar100_shards(""),
            partial(cifar.read_pickled_batch, labels_key="fine_labels"),
            b"%05d",
        ),
    ],
}
