"""Muon for convolutions (Keller Jordan and others, 2024), in the form that airbench uses."""

import math
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from trainer.compat.keras import create_orthogonalizer, get_variable_index
from trainer.errors import RecipeError
from trainer.optim.optimizers import SGD, FusedOptimizers
from trainer.utils.validation import require_number


@dataclass(frozen=True)
class Muon:
    """Moves each convolution's kernel along its orthogonalised Nesterov momentum.

    Each step first rescales the kernel so that its filters have a mean squared norm of 1, which
    replaces weight decay and suits a convolution that batch normalisation follows.
    Keras's own Muon takes only matrices, and leaves convolutions to AdamW.

    Attributes:
        momentum: The momentum of the kernels.
        iterations: The Newton-Schulz iterations of each orthogonalisation.
        others: The optimizer of all weights with fewer than three axes.
        others_lr_mult: The multiplier of their learning rate.
    """

    momentum: float = 0.6
    iterations: int = 3
    others: SGD = SGD(momentum=0.85, nesterov=True)  # noqa: RUF009
    others_lr_mult: float = 1.0

    def __post_init__(self) -> None:
        require_number("optimizer.momentum", self.momentum, 0, 1)
        require_number("optimizer.iterations", self.iterations, 1, integer=True)
        require_number("optimizer.others_lr_mult", self.others_lr_mult)
        if not isinstance(self.others, SGD):
            raise RecipeError(f"optimizer.others must be trainer.SGD(...), not {self.others!r}")

    def build(self, fused_optimizers: FusedOptimizers) -> keras.Optimizer:
        spec, sgd = self, self.others.build(fused_optimizers)
        orthogonalize = create_orthogonalizer()
        base_class: Any = type(sgd)

        class Orthogonalized(base_class):
            def build(self, variables: list[keras.Variable]) -> None:
                super().build(variables)
                if not self.momentum:  # SGD has created no slots to share
                    self.momentums = self.add_optimizer_variables(variables, "momentum")

            def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
                if len(variable.shape) < 3:
                    super().update_step(gradient, variable, learning_rate * spec.others_lr_mult)
                    return
                slot = self.momentums[get_variable_index(self, variable)]
                filter_count = variable.shape[-1]
                velocity = ops.multiply(slot, spec.momentum) + gradient
                lookahead = ops.reshape(gradient + spec.momentum * velocity, (-1, filter_count))
                direction = ops.reshape(orthogonalize(lookahead, spec.iterations), variable.shape)
                norm = ops.maximum(ops.sqrt(ops.sum(ops.square(variable))), 1e-12)
                rescaled = ops.multiply(variable, math.sqrt(filter_count) / norm)
                self.assign(slot, velocity)
                self.assign(variable, rescaled - ops.multiply(direction, learning_rate))

        return Orthogonalized.from_config(sgd.get_config())
