"""Samples that come from one source up to a position, and from another one after it."""

from dataclasses import dataclass

import numpy as np

from trainer.data.datasets import Arrays, Samples
from trainer.data.samplers import Indices


@dataclass(frozen=True)
class SwitchedSamples:
    """The first `switch_position` samples of `early`, and then `late` from its start.

    Both have the same inputs. The length is that of `late`.
    """

    early: Samples
    late: Samples
    switch_position: int

    def __len__(self) -> int:
        return len(self.late)

    def read_samples(self, positions: Indices) -> Arrays:
        is_early = positions < self.switch_position
        if is_early.all():
            return self.early.read_samples(positions)
        arrays = self.late.read_samples(np.maximum(positions - self.switch_position, 0))
        if is_early.any():
            for name, rows in self.early.read_samples(positions[is_early]).items():
                arrays[name][is_early] = rows
        return arrays
