"""A whole training step as one CUDA graph: the forward pass, the gradients and the update."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_WARMUP_STEPS = 3


class GraphedStep:
    """Runs `step` a few times, captures it, and then replays it on each new batch.

    It captures again when a schedule freezes one of the `parameters`.
    """

    def __init__(
        self,
        step: Callable[[Tensor, Tensor], Tensor],
        parameters: Sequence[Tensor],
        optimizers: Sequence[torch.optim.Optimizer],
    ) -> None:
        self._step, self._parameters = step, parameters
        self._trainable: list[bool] = []
        self._step_count = 0
        for group in (group for optimizer in optimizers for group in optimizer.param_groups):
            group["initial_lr"], group["lr"] = group["lr"], torch.tensor(group["lr"], device="cuda")

    def __call__(self, images: Tensor, labels: Tensor) -> Tensor:
        trainable = [parameter.requires_grad for parameter in self._parameters]
        self._step_count = self._step_count + 1 if trainable == self._trainable else 0
        self._trainable = trainable
        if self._step_count < _WARMUP_STEPS:
            return self._step(images, labels)
        if self._step_count == _WARMUP_STEPS:
            self._inputs, self._graph = (images.clone(), labels.clone()), torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._loss = self._step(*self._inputs)
        for static, batch in zip(self._inputs, (images, labels), strict=True):
            static.copy_(batch)
        self._graph.replay()
        return self._loss
