"""Samples that change their source at a position."""

from dataclasses import dataclass

import numpy as np

from trainer.data.switching import SwitchedSamples


@dataclass
class OffsetSamples:
    offset: int

    def read_samples(self, positions):
        return {"label": positions + self.offset}


def test_late_samples_start_at_the_switch_position():
    samples = SwitchedSamples(OffsetSamples(0), OffsetSamples(100), switch_position=3)
    labels = samples.read_samples(np.arange(6).reshape(3, 2))["label"]
    assert labels.tolist() == [[0, 1], [2, 100], [101, 102]]
