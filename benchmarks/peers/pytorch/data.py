"""Whole splits as tensors on the device, and batches of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np
import torch
from torch import Tensor

from datatools.storage.dataset import Dataset

# Batches are gathered many at a time: a whole epoch on a GPU, and what suits the caches on a CPU.
_CPU_BLOCK_SIZE = 2048


@dataclass(frozen=True)
class TensorSplit:
    images: Tensor  # N, H, W, C
    labels: Tensor

    @classmethod
    def from_dataset(cls, dataset: Dataset, split: str, device: str) -> Self:
        records = dataset.records(split)
        images = torch.from_numpy(records.images(np.arange(len(records))))
        return cls(images.to(device).float(), torch.from_numpy(records.labels).to(device).long())

    def __len__(self) -> int:
        return len(self.labels)

    def shuffle_indices(self, multiple: int = 1) -> Tensor:
        """Return a random permutation of the indices, truncated to a multiple of `multiple`."""
        order = torch.randperm(len(self), device=self.labels.device)
        return order[: len(self) - len(self) % multiple]


def to_nchw_view(images: Tensor) -> Tensor:
    """Return an (N, C, H, W) view of (N, H, W, C) memory."""
    return images.permute(0, 3, 1, 2)


def iterate_batches(
    train: TensorSplit,
    batch_size: int,
    get_epoch_order: Callable[[], Tensor],
    augment: Callable[[Tensor, Tensor, int], Tensor] | None = None,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield images and labels indefinitely. `augment` takes images, their indices and the epoch."""
    block_size = (
        len(train) if train.labels.is_cuda else batch_size * max(1, _CPU_BLOCK_SIZE // batch_size)
    )
    for epoch in count():
        for indices in get_epoch_order().split(block_size):
            images = train.images.index_select(0, indices)
            images = to_nchw_view(augment(images, indices, epoch) if augment else images)
            yield from zip(
                images.split(batch_size), train.labels[indices].split(batch_size), strict=True
            )


def crop_and_flip(images: Tensor, padding: int, padding_mode: str, is_flipped: Tensor) -> Tensor:
    """Shift each image by up to `padding` pixels, and mirror it where `is_flipped`."""
    image_count, height, width, channels = images.shape
    padded = torch.nn.functional.pad(to_nchw_view(images), [padding] * 4, padding_mode)
    top, left = torch.randint(2 * padding + 1, (2, image_count, 1), device=images.device)
    image_indices, y_offsets, x_offsets = (
        torch.arange(n, device=images.device) for n in (image_count, height, width)
    )
    rows = image_indices[:, None] * padded.shape[2] + top + y_offsets
    columns = left + torch.where(is_flipped[:, None], x_offsets.flip(0), x_offsets)
    pixel_indices = rows[:, :, None] * padded.shape[3] + columns[:, None, :]
    pixels = padded.permute(0, 2, 3, 1).reshape(-1, channels)
    return pixels.index_select(0, pixel_indices.flatten()).view(images.shape)
