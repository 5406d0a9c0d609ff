"""Caffe's learning-rate policies."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from trainer.errors import RecipeError
from trainer.optim.schedules import Inv
from trainer.utils.validation import require_number


@dataclass(frozen=True)
class Policy:
    """A solver's learning-rate schedule. `run.json` stores the class and field names.

    Attributes:
        name: Caffe's `lr_policy`.
        base: Caffe's `base_lr`.
    """

    name: str
    base: float
    gamma: float
    power: float
    stepsize: int
    stepvalues: Sequence[int]

    def __post_init__(self) -> None:
        if self.name not in _RATE_FACTORS:
            raise RecipeError(
                f'lr_policy must be one of {", ".join(_RATE_FACTORS)}, not "{self.name}"'
            )
        require_number("base_lr", self.base)
        if self.name == "step":
            require_number("stepsize", self.stepsize, 1, integer=True)

    def __call__(self, step: int, steps: int) -> float:
        """Return the learning rate at `step` of a run of `steps` steps."""
        try:
            return self.base * _RATE_FACTORS[self.name](self, step, steps)
        except OverflowError, ValueError:
            return math.inf

    def count_decays(self, step: int) -> int:
        """Count the learning-rate decays up to `step`. This is a solverstate's `current_step`."""
        if self.name == "step":
            return max(step, 0) // self.stepsize
        count, next_allowed_step = 0, 0
        for stepvalue in self.stepvalues if self.name == "multistep" else ():
            decay_step = max(stepvalue, next_allowed_step)
            count += decay_step <= step
            next_allowed_step = decay_step + 1  # Caffe decays at most once per iteration
        return count


_RATE_FACTORS: dict[str, Callable[[Policy, int, int], float]] = {
    "fixed": lambda policy, step, steps: 1,
    "step": lambda policy, step, steps: policy.gamma ** policy.count_decays(step),
    "multistep": lambda policy, step, steps: policy.gamma ** policy.count_decays(step),
    "exp": lambda policy, step, steps: policy.gamma**step,
    "inv": lambda policy, step, steps: Inv(1, policy.gamma, policy.power)(step, steps),
    "poly": lambda policy, step, steps: math.pow(1 - step / steps, policy.power),
    "sigmoid": lambda policy, step, steps: (
        (1 + math.tanh(policy.gamma * (step - policy.stepsize) / 2)) / 2
    ),
}
