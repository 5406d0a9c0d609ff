"""The nets and settings of `benchmarks/recipes/backbone.py` and `vgg.py`.

python -m benchmarks.peers.pytorch.width MODE vgg|TIMM_ARCHITECTURE DATASET BATCH_SIZE STEPS
"""

import json
import sys
from functools import partial
from importlib import import_module
from itertools import pairwise

import torch
from torch import nn

from benchmarks.peers.pytorch.data import TensorSplit, iterate_batches
from benchmarks.peers.pytorch.training import Flatten, TrainingSetup, move_to_device, train_and_time
from datatools.storage.dataset import open_dataset


def build_backbone(train: TensorSplit, architecture: str, batch_size: int) -> TrainingSetup:
    """timm's `architecture`. Its weights are random, which does not change a step's time."""
    options = {"img_size": train.images.shape[1]} if architecture.startswith("vit") else {}
    layers = import_module("timm").create_model(
        architecture, num_classes=int(train.labels.max()) + 1, **options
    )
    model = move_to_device(layers, train)
    adamw = torch.optim.AdamW(model.parameters(), 1e-5, weight_decay=0.01, fused=True)
    return _create_setup(model, adamw, train, batch_size)


def build_vgg(train: TensorSplit, batch_size: int) -> TrainingSetup:
    layers = nn.Sequential()
    for in_channels, filters in pairwise((3, 32, 64, 128, 256)):
        for channels in (in_channels, filters):
            layers.append(nn.Conv2d(channels, filters, 3, padding=1, bias=False))
            layers.extend([nn.BatchNorm2d(filters), nn.ReLU(inplace=True)])
        layers.append(nn.MaxPool2d(2))
    feature_count = 256 * (train.images.shape[1] // 16) ** 2
    layers.extend([Flatten(), nn.Linear(feature_count, 256), nn.ReLU(inplace=True)])
    layers.append(nn.Linear(256, int(train.labels.max()) + 1))
    model = move_to_device(layers, train)
    sgd = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4, fused=True)
    return _create_setup(model, sgd, train, batch_size)


def _create_setup(
    model: nn.Module, optimizer: torch.optim.Optimizer, train: TensorSplit, batch_size: int
) -> TrainingSetup:
    train.images.div_(255)
    batches = iterate_batches(train, batch_size, partial(train.shuffle_indices, batch_size))
    return TrainingSetup(
        model, batches, [optimizer], len(train) // batch_size, lambda step, steps: None
    )


def main(mode: str, network: str, dataset_path: str, batch_size: str, steps: str) -> None:
    torch.set_flush_denormal(True)  # as TensorFlow does
    train = TensorSplit.from_dataset(open_dataset(dataset_path), "train", "cpu")
    setup = (
        build_vgg(train, int(batch_size))
        if network == "vgg"
        else build_backbone(train, network, int(batch_size))
    )
    print(json.dumps(train_and_time(setup, int(steps), mode, "cpu", "float32")))


if __name__ == "__main__":
    main(*sys.argv[1:])
