"""The work of `benchmarks/recipes/streaming.py`, with a `DataLoader` over JPEG files.

    python -m benchmarks.peers.pytorch.streaming pillow|tensors LIST_FILE BATCH_SIZE STEPS

`pillow` is torchvision's usual pipeline. `tensors` is the fastest that we found: it decodes with
`torchvision.io`, transforms uint8 tensors, and normalizes each batch in place.
"""

import json
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from benchmarks.peers.pytorch.training import TrainingSetup, train_and_time

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CROP_SIZE, _MODEL_STRIDE, _CLASS_COUNT = 224, 32, 10


class _ImageFiles(torch.utils.data.Dataset):
    def __init__(self, list_file: Path, *, uses_pillow: bool) -> None:
        self._entries = [line.split() for line in list_file.read_text().splitlines()]
        self._directory, self._uses_pillow = list_file.parent, uses_pillow
        transforms = import_module("torchvision.transforms.v2")
        steps = [transforms.RandomResizedCrop(_CROP_SIZE), transforms.RandomHorizontalFlip()]
        if uses_pillow:
            steps += [transforms.PILToTensor(), transforms.ToDtype(torch.float32, scale=True)]
            steps += [transforms.Normalize(_MEAN, _STD, inplace=True)]
        self._transform = transforms.Compose(steps)
        self._decode_image = import_module("torchvision.io").decode_image

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        name, label = self._entries[index]
        path = str(self._directory / name)
        image = Image.open(path).convert("RGB") if self._uses_pillow else self._decode_image(path)
        # Both decoders give channels-last memory, which this view collates without transposing.
        return self._transform(image).permute(1, 2, 0), int(label)


class _StridedLinear(nn.Linear):
    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images[:, ::_MODEL_STRIDE, ::_MODEL_STRIDE].flatten(1))


def _normalize_batches(loader: Any) -> Iterator[tuple[Tensor, Tensor]]:
    # Broadcasting over whole rows is faster than over three channels.
    mean, std = (255 * torch.tensor(values).repeat(_CROP_SIZE, 1) for values in (_MEAN, _STD))
    for images, labels in loader:
        yield images.float().sub_(mean).div_(std), labels


def main(pipeline: str, list_file: str, batch_size: str, steps: str) -> None:
    torch.set_num_threads(1)  # the workers occupy every core
    images = _ImageFiles(Path(list_file), uses_pillow=pipeline == "pillow")
    # One sampler spans the epochs, so that the workers never wait at an epoch's end.
    sampler = torch.utils.data.RandomSampler(images, num_samples=int(batch_size) * int(steps))
    loader = torch.utils.data.DataLoader(
        images,
        int(batch_size),
        sampler=sampler,
        num_workers=os.process_cpu_count(),
        multiprocessing_context="fork",
    )
    model = _StridedLinear(3 * (_CROP_SIZE // _MODEL_STRIDE) ** 2, _CLASS_COUNT)
    batches = iter(loader) if pipeline == "pillow" else _normalize_batches(loader)
    sgd = torch.optim.SGD(model.parameters(), 1e-3, fused=True)
    setup = TrainingSetup(model, batches, [sgd], int(steps), lambda step, steps: None)
    print(json.dumps(train_and_time(setup, int(steps), "eager", "cpu", "float32")))


if __name__ == "__main__":
    main(*sys.argv[1:])
