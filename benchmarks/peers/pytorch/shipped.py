"""The nets and settings of `recipes/lenet.py`, `mlp.py` and `resnet20.py`."""

from functools import partial
from itertools import pairwise, starmap

import torch
from torch import Tensor, nn

from benchmarks.peers.pytorch.data import TensorSplit, crop_and_flip, iterate_batches
from benchmarks.peers.pytorch.training import (
    Flatten,
    TrainingSetup,
    move_to_device,
    scale_learning_rates,
)


def _initialize_model(model: nn.Module, train: TensorSplit, nonlinearity: str) -> nn.Module:
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity=nonlinearity)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return move_to_device(model, train)


def _split_weights_and_biases(model: nn.Module) -> tuple[list[Tensor], list[Tensor]]:
    parameters = list(model.parameters())
    return [p for p in parameters if p.ndim > 1], [p for p in parameters if p.ndim == 1]


def build_lenet(train: TensorSplit, test: TensorSplit) -> TrainingSetup:
    for split in (train, test):
        split.images.div_(256)
    layers = nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2)),
        *(Flatten(), nn.Linear(800, 500), nn.ReLU(inplace=True), nn.Linear(500, 10)),
    )
    model = _initialize_model(layers, train, "linear")
    weights, biases = _split_weights_and_biases(model)
    groups = [{"params": weights}, {"params": biases, "lr": 0.02}]
    sgd = torch.optim.SGD(groups, 0.01, momentum=0.9, weight_decay=5e-4, fused=True)
    batch_iterator = iterate_batches(train, 64, partial(train.shuffle_indices, 64))
    return TrainingSetup(
        model,
        batch_iterator,
        [sgd],
        10_000,
        lambda step, _: scale_learning_rates(sgd, (1 + 1e-4 * step) ** -0.75),
    )


def build_mlp(train: TensorSplit, test: TensorSplit) -> TrainingSetup:
    for split in (train, test):
        split.images.div_(255)
    layers = nn.Sequential(
        *(Flatten(), nn.Linear(784, 800), nn.ReLU(inplace=True)),
        *(nn.Linear(800, 80), nn.ReLU(inplace=True), nn.Linear(80, 10)),
    )
    model = _initialize_model(layers, train, "linear")
    weights, biases = _split_weights_and_biases(model)
    groups = [{"params": weights, "weight_decay": 0.001 / 32}, {"params": biases}]
    sgd = torch.optim.SGD(groups, 0.3, fused=True)
    batch_iterator = iterate_batches(train, 32, partial(train.shuffle_indices, 32))
    return TrainingSetup(
        model, batch_iterator, [sgd], 20 * (len(train) // 32), lambda step, steps: None
    )


def _make_conv_batch_norm(
    in_channels: int, filters: int, kernel_size: int, stride: int = 1
) -> nn.Module:
    conv = nn.Conv2d(in_channels, filters, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(filters))


class _ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, filters: int) -> None:
        super().__init__()
        stride = filters // in_channels
        self.first = _make_conv_batch_norm(in_channels, filters, 3, stride)
        self.second = _make_conv_batch_norm(filters, filters, 3)
        self.shortcut = (
            nn.Identity() if stride == 1 else _make_conv_batch_norm(in_channels, filters, 1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def build_resnet20(train: TensorSplit, test: TensorSplit) -> TrainingSetup:
    mean = train.images.mean(0)
    for split in (train, test):
        split.images.sub_(mean).div_(64)
    widths = [16] * 4 + [32] * 3 + [64] * 3
    layers = nn.Sequential(
        *(
            _make_conv_batch_norm(3, 16, 3),
            nn.ReLU(inplace=True),
            *starmap(_ResidualBlock, pairwise(widths)),
        ),
        *(nn.AdaptiveAvgPool2d(1), Flatten(), nn.Linear(64, 10)),
    )
    model = _initialize_model(layers, train, "relu")
    sgd = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=1e-4, fused=True)

    def augment_batch(images: Tensor, indices: Tensor, epoch: int) -> Tensor:
        is_flipped = torch.rand(len(images), device=images.device) < 0.5
        return crop_and_flip(images, 4, "constant", is_flipped)

    def update_learning_rates(step: int, steps: int) -> None:
        scale_learning_rates(sgd, 0.1 ** sum(step >= drop * steps for drop in (0.5, 0.75)))

    batch_iterator = iterate_batches(train, 128, partial(train.shuffle_indices, 128), augment_batch)
    return TrainingSetup(model, batch_iterator, [sgd], 64_000, update_learning_rates)
