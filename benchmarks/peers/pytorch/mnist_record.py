"""The method of tuomaso's train_mnist_fast, run for the two epochs that 99.1% takes."""

import math

import torch
from torch import nn

from benchmarks.peers.pytorch.data import TensorSplit, iterate_batches
from benchmarks.peers.pytorch.training import (
    Flatten,
    TrainingSetup,
    move_to_device,
    scale_learning_rates,
)

_EPOCHS, _BATCH_SIZE = 2, 256
_FIRST_RATE, _PEAK_RATE, _LAST_RATE, _WARMUP_FRACTION = 4e-4, 0.01, 4e-8, 0.3


def _compute_one_cycle_rate(progress: float) -> float:
    min_rate, span = (
        (_FIRST_RATE, _WARMUP_FRACTION)
        if progress < _WARMUP_FRACTION
        else (_LAST_RATE, 1 - _WARMUP_FRACTION)
    )
    cosine = math.cos(math.pi * (progress - _WARMUP_FRACTION) / span)
    return min_rate + (_PEAK_RATE - min_rate) * (1 + cosine) / 2


def build_mnist_record(train: TensorSplit, test: TensorSplit) -> TrainingSetup:
    for split in (train, test):
        split.images.div_(255).sub_(0.1307).div_(0.3081)
    layers = nn.Sequential(
        *(nn.Conv2d(1, 24, 5), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Conv2d(24, 32, 3), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(Flatten(), nn.Linear(800, 256), nn.ReLU(inplace=True), nn.Linear(256, 10)),
    )
    model = move_to_device(layers, train)
    adam = torch.optim.Adam(model.parameters(), 1.0, betas=(0.7, 0.9), fused=True)
    order = train.shuffle_indices()  # once, as published
    return TrainingSetup(
        model,
        iterate_batches(train, _BATCH_SIZE, lambda: order),
        [adam],
        _EPOCHS * math.ceil(len(train) / _BATCH_SIZE),
        lambda step, steps: scale_learning_rates(
            adam, _compute_one_cycle_rate(step / max(1, steps - 1))
        ),
        settings=f"{_EPOCHS} epochs",
    )
