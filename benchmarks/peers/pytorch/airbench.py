"""The method of Keller Jordan's airbench94_muon (arXiv:2404.00498), in sizes that suit a CPU."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from benchmarks.peers.pytorch.data import TensorSplit, crop_and_flip, iterate_batches, to_nchw_view
from benchmarks.peers.pytorch.training import (
    Flatten,
    TrainingSetup,
    move_to_device,
    scale_learning_rates,
)

ACTIVATIONS = {"relu": partial(nn.ReLU, inplace=True), "gelu": nn.GELU}
_WHITENING_EPOCHS = 3


@dataclass(frozen=True)
class AirbenchConfig:
    """The cheapest setting known to reach 88.3% on the JPEG copy of CIFAR-10.

    The record itself has widths 64, 256, 256, 8 epochs, batch 2000, GELU and a rate of 0.24.
    """

    widths: tuple[int, int, int] = (32, 128, 128)
    epochs: float = 9
    batch: int = 500
    activation: str = "relu"
    muon_rate: float = 0.12
    flips: bool = True
    shifts: bool = False

    def __str__(self) -> str:
        widths = "/".join(map(str, self.widths))
        return f"widths {widths}, {self.epochs:g} epochs, batch {self.batch}, {self.activation}"


class _Muon(torch.optim.Optimizer):
    """`torch.optim.Muon` takes only matrices, and works in bfloat16, which many CPUs lack."""

    def __init__(self, filters: Iterable[Tensor], learning_rate: float, momentum: float) -> None:
        super().__init__(filters, {"lr": learning_rate, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for weight in group["params"]:
            if not (state := self.state[weight]):
                state["velocity"] = torch.zeros_like(weight)
            velocity = state["velocity"].mul_(group["momentum"]).add_(weight.grad)
            update = weight.grad.add(velocity, alpha=group["momentum"]).permute(0, 2, 3, 1)
            direction = to_nchw_view(_orthogonalize(update.flatten(1)).view(update.shape))
            weight.mul_(len(weight) ** 0.5 / weight.norm()).sub_(direction * group["lr"])


def _orthogonalize(x: Tensor) -> Tensor:
    x = x.bfloat16() if x.is_cuda else x
    x = x / (x.norm() + 1e-7)
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _make_whitening_conv(images: Tensor) -> nn.Conv2d:
    patches = images.unfold(1, 2, 1).unfold(2, 2, 1).reshape(-1, 12)  # each is C, 2, 2
    eigenvalues, eigenvectors = torch.linalg.eigh(patches.T @ patches / len(patches))
    filters = (eigenvectors / (eigenvalues + 5e-4).sqrt()).T.reshape(12, 3, 2, 2)
    conv = nn.Conv2d(3, 24, 2)
    conv.weight.requires_grad_(False).copy_(torch.cat([filters, -filters]))
    return conv


def _make_identity_conv(in_channels: int, filters: int) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, filters, 3, padding=1, bias=False)
    nn.init.dirac_(conv.weight[:in_channels])
    return conv


def _make_batch_norm(channels: int) -> nn.BatchNorm2d:
    norm = nn.BatchNorm2d(channels, eps=1e-12, momentum=0.4)
    norm.weight.requires_grad_(False)
    return norm


def build_airbench(train: TensorSplit, test: TensorSplit, config: AirbenchConfig) -> TrainingSetup:
    mean, std = train.images.new_tensor([[0.4914, 0.4822, 0.4465], [0.2470, 0.2435, 0.2616]])
    for split in (train, test):
        split.images.sub_(255 * mean).div_(255 * std)
    activation, last_width = ACTIVATIONS[config.activation], config.widths[-1]
    whitening, head = (
        _make_whitening_conv(train.images[:5000]),
        nn.Linear(last_width, 10, bias=False),
    )
    head.weight.data /= head.weight.data.std()
    body = nn.Sequential()
    for in_channels, width in zip((24, *config.widths), config.widths, strict=False):
        body.extend(
            [
                _make_identity_conv(in_channels, width),
                nn.MaxPool2d(2),
                _make_batch_norm(width),
                activation(),
            ]
        )
        body.extend([_make_identity_conv(width, width), _make_batch_norm(width), activation()])
    layers = nn.Sequential(whitening, activation(), body, nn.MaxPool2d(3), Flatten(), head)
    model = move_to_device(layers, train)

    def make_sgd(*groups: tuple[list[Tensor], float]) -> torch.optim.SGD:
        decay = 0.004 * config.batch / 2000  # it grows with the batch, as the summed loss does
        settings = [
            {"params": parameters, "lr": learning_rate, "weight_decay": decay / learning_rate}
            for parameters, learning_rate in groups
        ]
        return torch.optim.SGD(settings, momentum=0.85, nesterov=True, fused=True)

    trainable_parameters = [parameter for parameter in body.parameters() if parameter.requires_grad]
    whitening_optimizer = make_sgd(([whitening.bias], 0.053))
    sgd_optimizer = make_sgd(
        ([parameter for parameter in trainable_parameters if parameter.ndim == 1], 0.053),
        ([head.weight], 0.67),
    )
    muon = _Muon(
        [parameter for parameter in trainable_parameters if parameter.ndim == 4],
        config.muon_rate,
        0.6,
    )

    def update_learning_rates(step: int, steps: int) -> None:
        whitening_factor = 1 - step / (steps * min(1, _WHITENING_EPOCHS / config.epochs))
        # Once this bias is fixed, no gradient has to pass back through the largest convolution.
        whitening.bias.requires_grad_(whitening_factor > 0)
        scale_learning_rates(whitening_optimizer, max(0, whitening_factor))
        for optimizer in (sgd_optimizer, muon):
            scale_learning_rates(optimizer, 1 - step / steps)

    flipped_first = torch.rand(len(train), device=train.images.device) < 0.5

    def augment_batch(images: Tensor, indices: Tensor, epoch: int) -> Tensor:
        return crop_and_flip(images, 2, "reflect", flipped_first[indices] ^ (epoch % 2 == 1))

    def compute_loss(logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(
            logits / last_width, labels, label_smoothing=0.2, reduction="sum"
        )

    batch_iterator = iterate_batches(
        train, config.batch, partial(train.shuffle_indices, config.batch), augment_batch
    )
    steps = math.ceil(config.epochs * (len(train) // config.batch))
    optimizers = [whitening_optimizer, sgd_optimizer, muon]
    return TrainingSetup(
        model,
        batch_iterator,
        optimizers,
        steps,
        update_learning_rates,
        compute_loss,
        config.flips,
        config.shifts,
        str(config),
    )
