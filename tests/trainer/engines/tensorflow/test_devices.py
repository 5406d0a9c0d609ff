"""The error for a missing GPU on each platform."""

import sys

import pytest

from trainer import RunError
from trainer.engines.runtime import Runtime
from trainer.engines.tensorflow import devices


@pytest.mark.parametrize(
    ("system", "advice"),
    [("linux", "install the gpu extra"), ("win32", "WSL"), ("darwin", "only$")],
)
def test_missing_gpu_advice_depends_on_the_platform(monkeypatch, system, advice):
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(RunError, match=advice):
        devices.configure_devices(Runtime(2, True, device="gpu"))
