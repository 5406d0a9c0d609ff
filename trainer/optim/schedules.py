"""Learning-rate schedules: functions of the step (from 0) and the number of steps in the run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

from trainer.utils.validation import require_number

Schedule = Callable[[int, int], float]

_FRACTION_FIELDS = ("at", "warmup")


@dataclass(frozen=True)
class _BaseSchedule:
    base: float

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            upper_bound = 1 if field.name in _FRACTION_FIELDS else math.inf
            for number in value if isinstance(value, list | tuple) else [value]:
                require_number(f"schedule.{field.name}", number, 0, upper_bound)


@dataclass(frozen=True)
class Constant(_BaseSchedule):
    """The learning rate `base` at every step."""

    def __call__(self, step: int, steps: int) -> float:
        return self.base


@dataclass(frozen=True)
class Inv(_BaseSchedule):
    """Caffe's `inv` policy: `base * (1 + gamma * step) ** -power`."""

    gamma: float
    power: float

    def __call__(self, step: int, steps: int) -> float:
        return self.base * math.pow(1 + self.gamma * step, -self.power)


@dataclass(frozen=True)
class Drops(_BaseSchedule):
    """Start at `base`, and multiply by `gamma` at each fraction of the run in `at`."""

    gamma: float
    at: Sequence[float]

    def __call__(self, step: int, steps: int) -> float:
        drop_count = sum(step >= round(fraction * steps) for fraction in self.at)
        return self.base * self.gamma**drop_count


@dataclass(frozen=True)
class _OneCycle(_BaseSchedule):
    """Leslie Smith's one cycle: a linear warmup to `base`, and then a decay to 0."""

    warmup: float = 0.0

    def __call__(self, step: int, steps: int) -> float:
        warmup_steps = round(self.warmup * steps)
        if step < warmup_steps:
            return self.base * (step + 1) / warmup_steps
        return self._compute_decayed_rate(step - warmup_steps, steps - warmup_steps)

    def _compute_decayed_rate(self, decay_step: int, decay_steps: int) -> float:
        raise NotImplementedError


@dataclass(frozen=True)
class Cosine(_OneCycle):
    """Warm up to `base` over the fraction `warmup` of the run, then decay to 0 along a cosine."""

    def _compute_decayed_rate(self, decay_step: int, decay_steps: int) -> float:
        return self.base * (1 + math.cos(math.pi * decay_step / decay_steps)) / 2


@dataclass(frozen=True)
class Linear(_OneCycle):
    """Warm up to `base` over the fraction `warmup` of the run, then decay to 0 linearly."""

    def _compute_decayed_rate(self, decay_step: int, decay_steps: int) -> float:
        return self.base * (1 - decay_step / decay_steps)
