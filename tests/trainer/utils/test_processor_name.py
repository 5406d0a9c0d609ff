"""The processor's name on macOS, through mocks."""

import platform
import subprocess

from trainer.utils import hardware


def test_apple_chips_are_distinguished(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: "Apple M3 Pro\n")
    assert hardware._get_processor_name.__wrapped__() == "Apple M3 Pro"
