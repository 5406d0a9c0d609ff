"""Caffe's six solver types, as Keras optimizers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from trainer.caffe.net.parameters import Parameter
from trainer.compat.keras import get_variable_index
from trainer.errors import RecipeError
from trainer.optim.optimizers import FusedOptimizers, create_regularized_class
from trainer.utils.validation import require_number

SOLVER_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")


@dataclass(frozen=True)
class Rule:
    """A solver's optimizer settings, with Caffe's names. `run.json` stores the class name too."""

    type: str
    momentum: float
    momentum2: float
    rms_decay: float
    delta: float
    weight_decay: float
    regularization_type: str
    clip_gradients: float

    def __post_init__(self) -> None:
        if self.type not in SOLVER_TYPES:
            raise RecipeError(
                f'the solver type must be one of {", ".join(SOLVER_TYPES)}, not "{self.type}"'
            )
        if self.regularization_type not in ("L1", "L2"):
            raise RecipeError(
                f'regularization_type must be L1 or L2, not "{self.regularization_type}"'
            )
        if self.momentum and self.type in ("AdaGrad", "RMSProp"):
            raise RecipeError(f'momentum={self.momentum} must be 0 with type="{self.type}"')
        if self.clip_gradients == 0:
            raise RecipeError(
                "clip_gradients=0 would set every gradient to zero; use -1 to disable clipping"
            )
        for name in ("momentum", "momentum2", "rms_decay"):
            require_number(name, getattr(self, name), 0, 1)

    @property
    def history_count(self) -> int:
        """The number of history arrays that Caffe stores for each blob."""
        return 2 if self.type in ("AdaDelta", "Adam") else 1

    @property
    def history_sign(self) -> int:
        """The factor from a Keras slot to a Caffe history: their SGD momenta differ in sign."""
        return -1 if self.type in ("SGD", "Nesterov") else 1


class _RootOfSquares(keras.optimizers.Optimizer):
    """AdaGrad and RMSProp. Keras adds `delta` inside the square root, and Caffe outside it."""

    def __init__(
        self, history_weight: float, gradient_weight: float, delta: float, **options: Any
    ) -> None:
        super().__init__(learning_rate=0.0, **options)
        self.history_weight, self.gradient_weight = history_weight, gradient_weight
        self.delta = delta

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self._squares = self.add_optimizer_variables(variables, "squares")

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        slot = self._squares[get_variable_index(self, variable)]
        squares = self.history_weight * slot + self.gradient_weight * ops.square(gradient)
        self.assign(slot, squares)
        self.assign_sub(variable, learning_rate * gradient / (ops.sqrt(squares) + self.delta))


@dataclass(frozen=True)
class RuleOptimizerFactory:
    """Builds the Keras optimizer of a `Rule`, with each blob's `lr_mult` and `decay_mult`.

    Attributes:
        parameters: The blobs to update, by the id of their variables.
        accumulate: The solver's `iter_size`.
    """

    rule: Rule
    parameters: Mapping[int, Parameter]
    accumulate: int

    def build(self, fused_optimizers: FusedOptimizers) -> keras.Optimizer:
        """Create the optimizer, using the engine's fused implementation if there is one."""
        rule = self.rule
        optimizers: dict[str, tuple[type, dict[str, Any]]] = {
            "SGD": (keras.optimizers.SGD, {"momentum": rule.momentum}),
            "Nesterov": (keras.optimizers.SGD, {"momentum": rule.momentum, "nesterov": True}),
            "AdaGrad": (
                _RootOfSquares,
                {"history_weight": 1, "gradient_weight": 1, "delta": rule.delta},
            ),
            "RMSProp": (
                _RootOfSquares,
                {
                    "history_weight": rule.rms_decay,
                    "gradient_weight": 1 - rule.rms_decay,
                    "delta": rule.delta,
                },
            ),
            "AdaDelta": (keras.optimizers.Adadelta, {"rho": rule.momentum, "epsilon": rule.delta}),
            "Adam": (
                keras.optimizers.Adam,
                {"beta_1": rule.momentum, "beta_2": rule.momentum2, "epsilon": rule.delta},
            ),
        }
        base_class, options = optimizers[rule.type]
        if rule.clip_gradients > 0:  # Caffe clips the sum over iter_size; the step has the mean
            options["global_clipnorm"] = rule.clip_gradients / self.accumulate
        optimizer_class = create_regularized_class(
            base_class,
            fused_optimizers,
            self._get_lr_mult_and_weight_decay,
            l1=rule.regularization_type == "L1",
        )
        return optimizer_class(**options)

    def _get_lr_mult_and_weight_decay(self, variable: keras.Variable) -> tuple[float, float]:
        spec = self.parameters[id(variable)].spec
        return spec.lr_mult, self.rule.weight_decay * spec.decay_mult
