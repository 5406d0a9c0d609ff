"""The training loop, evaluation and timing that all PyTorch peers share."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.peers.pytorch.cuda_graph import GraphedStep
from benchmarks.peers.pytorch.data import TensorSplit, to_nchw_view

# `graphs` compiles too, and then captures the whole step, with its update, in one CUDA graph.
MODES = ("eager", "compiled", "graphs")
_TEST_BATCH_SIZE = 500


@dataclass(frozen=True)
class TrainingSetup:
    """A model, its data and its optimization settings."""

    model: nn.Module
    batches: Iterator[tuple[Tensor, Tensor]]
    optimizers: Sequence[torch.optim.Optimizer]
    steps: int
    # Called before each step with the step and the step count, to set the learning rates.
    schedule: Callable[[int, int], None]
    loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.cross_entropy
    flips: bool = False
    shifts: bool = False  # whether the test also averages two one-pixel shifts of each view
    settings: str = ""


class Flatten(nn.Module):
    """Flattens in the order of channels-last memory, which needs no copy."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def move_to_device(model: nn.Module, train: TensorSplit) -> nn.Module:
    return model.to(train.images.device, memory_format=torch.channels_last)


def scale_learning_rates(optimizer: torch.optim.Optimizer, factor: float) -> None:
    """Set each parameter group's learning rate to `factor` times its initial value."""
    for group in optimizer.param_groups:
        if isinstance(group["lr"], Tensor):  # which a CUDA graph reads at each replay
            group["lr"].fill_(factor * group["initial_lr"])
        else:
            group["lr"] = factor * group.setdefault("initial_lr", group["lr"])


def get_synchronized_time() -> float:
    """Wait for all queued device work, and return the time."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def train_and_time(
    setup: TrainingSetup, steps: int, mode: str, device: str, precision: str
) -> dict[str, Any]:
    """Train for `steps`, and return the timings and the final loss.

    `seconds` includes compilation, and `step_seconds` is the mean of the second half.
    """
    is_mixed_precision = precision != "float32"
    scaler = torch.amp.GradScaler(device, enabled=precision == "float16")

    def compute_loss(images: Tensor, labels: Tensor) -> Tensor:
        if not is_mixed_precision:
            return setup.loss(setup.model(images), labels)
        with torch.autocast(device, getattr(torch, precision), cache_enabled=False):
            return setup.loss(setup.model(images), labels)

    loss_function = compute_loss if mode == "eager" else torch.compile(compute_loss, dynamic=False)
    parameters = list(setup.model.parameters())

    def train_step(images: Tensor, labels: Tensor) -> Tensor:
        loss = loss_function(images, labels)
        scaler.scale(loss).backward()
        for optimizer in setup.optimizers:
            scaler.step(optimizer)
        scaler.update()
        for parameter in parameters:
            parameter.grad = None
        return loss.detach()

    run_step: Callable[[Tensor, Tensor], Tensor] = train_step
    if mode == "graphs":
        run_step = GraphedStep(train_step, parameters, setup.optimizers)
    start = middle = get_synchronized_time()
    for step in range(steps):
        if step == steps // 2:
            middle = get_synchronized_time()
        setup.schedule(step, steps)
        loss = run_step(*next(setup.batches))
    end = get_synchronized_time()
    if not loss.isfinite():
        raise SystemExit("PyTorch's loss is not finite")
    step_seconds = (end - middle) / (steps - steps // 2)
    return {
        "seconds": end - start,
        "steps": steps,
        "step_seconds": step_seconds,
        "projected_seconds": end - start + (setup.steps - steps) * step_seconds,
        "loss": loss.item(),
    }


@torch.inference_mode()
def evaluate_and_time(setup: TrainingSetup, test: TensorSplit) -> dict[str, Any]:
    model, start = setup.model.eval(), get_synchronized_time()

    def sum_flipped_logits(images: Tensor) -> Tensor:
        return model(images) + model(images.flip(3)) if setup.flips else model(images)

    def sum_view_logits(images: Tensor) -> Tensor:
        if not setup.shifts:
            return sum_flipped_logits(images)
        padded = nn.functional.pad(images, [1] * 4, "reflect")
        shifted = sum_flipped_logits(padded[..., :-2, :-2]) + sum_flipped_logits(
            padded[..., 2:, 2:]
        )
        return 2 * sum_flipped_logits(images) + shifted

    batches = to_nchw_view(test.images).split(_TEST_BATCH_SIZE)
    predictions = [sum_view_logits(images).argmax(1) for images in batches]
    accuracy = (torch.cat(predictions) == test.labels).sum().item() / len(test)
    return {
        "accuracy": accuracy,
        "test_seconds": get_synchronized_time() - start,
        "flips": setup.flips,
    }
