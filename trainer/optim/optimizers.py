"""Creates Keras optimizers, with Caffe's coupled weight decay and per-weight multipliers."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import keras
from keras import ops

from trainer.compat.keras import (
    get_learning_rate_source,
    get_variable_index,
    get_weight_decay_exclusions,
    set_weight_decay_exclusions,
)
from trainer.utils.validation import require_number

FusedOptimizers = dict[type, type]
"""An engine's faster subclass for each Keras optimizer class that it has one for."""


class OptimizerSpec(Protocol):
    """An optimizer's settings, as a value that a run can record."""

    def build(self, fused_optimizers: FusedOptimizers, /) -> keras.Optimizer:
        """Return a new Keras optimizer with these settings, of a fused class where there is one."""


@dataclass(frozen=True)
class SGD:
    """SGD whose weight decay is added to the gradient before momentum, as in Caffe and PyTorch.

    Keras's own `weight_decay` bypasses the momentum, so published settings do not carry over to it.
    `bias_lr_mult` and `bias_decay_mult` apply to weights named `bias`.
    """

    momentum: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False
    bias_lr_mult: float = 1.0
    bias_decay_mult: float = 1.0

    def __post_init__(self) -> None:
        require_number("optimizer.momentum", self.momentum, 0, 1)
        for name in ("weight_decay", "bias_lr_mult", "bias_decay_mult"):
            require_number(f"optimizer.{name}", getattr(self, name))

    def build(self, fused_optimizers: FusedOptimizers) -> keras.Optimizer:
        def get_lr_mult_and_decay(variable: keras.Variable) -> tuple[float, float]:
            if variable.name == "bias":
                return self.bias_lr_mult, self.weight_decay * self.bias_decay_mult
            return 1, self.weight_decay

        optimizer_class = create_regularized_class(
            keras.optimizers.SGD, fused_optimizers, get_lr_mult_and_decay
        )
        return optimizer_class(momentum=float(self.momentum), nesterov=self.nesterov)


@dataclass(frozen=True)
class Adam:
    """Adam with lower learning rates for the earlier stages of a pretrained backbone.

    The backbone's last trainable stage has `backbone_lr_mult` times the schedule's rate, and each
    earlier one `stage_decay` times the rate of the next. Other weights have the schedule's rate.
    For a backbone with attention layers, which tolerates far less, `transformer_lr_mult` replaces
    `backbone_lr_mult`.
    """

    beta_1: float = 0.9
    beta_2: float = 0.999
    backbone_lr_mult: float = 1.0
    transformer_lr_mult: float = 1.0
    stage_decay: float = 1.0

    def __post_init__(self) -> None:
        for name in ("beta_1", "beta_2"):
            require_number(f"optimizer.{name}", getattr(self, name), 0, 1)
        for name in ("backbone_lr_mult", "transformer_lr_mult", "stage_decay"):
            require_number(f"optimizer.{name}", getattr(self, name))

    def build(self, fused_optimizers: FusedOptimizers) -> keras.Optimizer:
        stage_lr_mults: dict[int | None, float] = {}

        def get_lr_mult_and_decay(variable: keras.Variable) -> tuple[float, float]:
            return stage_lr_mults.get(_get_stage_index(variable), 1), 0

        def compute_stage_lr_mults(variables: list[keras.Variable]) -> None:
            indices = {index for index in map(_get_stage_index, variables) if index is not None}
            # Of a backbone's layers, only attention has kernels of rank 3.
            ranks = {len(x.shape) for x in variables if _get_stage_index(x) is not None}
            lr_mult = self.transformer_lr_mult if 3 in ranks else self.backbone_lr_mult
            for index in indices:
                stage_lr_mults[index] = lr_mult * self.stage_decay ** (max(indices) - index)

        base_class: Any = create_regularized_class(
            keras.optimizers.Adam, fused_optimizers, get_lr_mult_and_decay
        )

        class StagewiseAdam(base_class):
            def build(self, variables: list[keras.Variable]) -> None:
                compute_stage_lr_mults(variables)
                super().build(variables)

        return StagewiseAdam(beta_1=float(self.beta_1), beta_2=float(self.beta_2))


def _get_stage_index(variable: keras.Variable) -> int | None:
    """The layers of `load_backbone` have names that start with `stage<index>_`."""
    match = re.search(r"(?:^|/)stage(\d+)_", variable.path)
    return int(match[1]) if match else None


def create_regularized_class(
    optimizer_class: type,
    fused_optimizers: FusedOptimizers,
    get_lr_mult_and_decay: Callable[[keras.Variable], tuple[float, float]],
    *,
    l1: bool = False,
) -> Any:
    """Return a subclass that adds weight decay to each gradient, and scales each learning rate.

    Args:
        optimizer_class: A Keras optimizer class.
        fused_optimizers: If it has `optimizer_class`, the fused class is subclassed instead.
        get_lr_mult_and_decay: Returns a variable's learning-rate multiplier and weight decay.
        l1: Whether the decay is of the L1 norm, rather than the L2 norm.
    """
    base_class: Any = fused_optimizers.get(optimizer_class, optimizer_class)

    class Regularized(base_class):
        def build(self, variables: list[keras.Variable]) -> None:
            super().build(variables)
            self._lr_mults_and_decays = tuple(map(get_lr_mult_and_decay, variables))

        def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
            lr_mult, decay = self._lr_mults_and_decays[get_variable_index(self, variable)]
            if decay:
                gradient = gradient + decay * (ops.sign(variable) if l1 else variable)
            super().update_step(gradient, variable, learning_rate * lr_mult)

    return Regularized


def create_optimizer(
    optimizer: OptimizerSpec | keras.Optimizer, fused_optimizers: FusedOptimizers
) -> keras.Optimizer:
    """Return a new, unbuilt Keras optimizer with the settings of `optimizer`, fused if possible."""
    if not isinstance(optimizer, keras.Optimizer):
        return optimizer.build(fused_optimizers)
    return clone_optimizer(optimizer, fused_optimizers.get(type(optimizer), type(optimizer)))


def clone_optimizer(
    optimizer: keras.Optimizer, optimizer_class: Any, /, **config_changes: Any
) -> keras.Optimizer:
    """Return an unbuilt `optimizer_class` with the settings of `optimizer` and `config_changes`.

    It keeps custom schedules and weight-decay exclusions, which `get_config` loses.
    """
    config, exclusions = _get_config_and_exclusions(optimizer)
    return _create_from_config(optimizer_class, config | config_changes, exclusions)


@dataclass(frozen=True)
class PickledOptimizer:
    """Unpickles as `optimizer`. Keras's own pickling loses custom schedules and exclusions."""

    optimizer: keras.Optimizer

    def __reduce__(self) -> tuple[Any, ...]:
        config, exclusions = _get_config_and_exclusions(self.optimizer)
        return _create_from_config, (type(self.optimizer), config, exclusions)


def _get_config_and_exclusions(optimizer: keras.Optimizer) -> tuple[dict[str, Any], dict[str, Any]]:
    config = optimizer.get_config()
    if isinstance(config.get("learning_rate"), dict):  # a schedule, which may be the user's class
        config["learning_rate"] = get_learning_rate_source(optimizer)
    return config, get_weight_decay_exclusions(getattr(optimizer, "inner_optimizer", optimizer))


def _create_from_config(
    optimizer_class: Any, config: dict[str, Any], exclusions: dict[str, Any]
) -> keras.Optimizer:
    optimizer = optimizer_class.from_config(config)
    set_weight_decay_exclusions(getattr(optimizer, "inner_optimizer", optimizer), exclusions)
    return optimizer
