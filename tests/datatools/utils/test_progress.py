import sys
import time
from types import SimpleNamespace

import pytest

from datatools.utils import progress
from datatools.utils.progress import Progress


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(offset=0, monotonic=lambda: time.monotonic() + clock.offset)
    monkeypatch.setattr(progress, "time", clock)
    return clock


def test_short_work_prints_nothing(capsys):
    with Progress("train", 10, " records") as bar:
        bar.advance(10)
    assert capsys.readouterr().err == ""


def test_redirected_progress_prints_lines_and_ends_at_100_percent(clock, capsys):
    with Progress("train", 10, " records", initial=1) as bar:
        clock.offset = 6
        bar.advance(3, "loss 2")
        bar.advance(6)
    first, last = capsys.readouterr().err.splitlines()
    assert first.startswith("train:  40% 4/10 [00:06<00:12")
    assert first.endswith("loss 2]")
    assert last.startswith("train: 100% 10/10")


def test_terminal_bar_is_redrawn_and_cleared(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with Progress("train", 10, " records") as bar:
        clock.offset = 1
        bar.advance(4)
    output = capsys.readouterr().err
    assert output.startswith("\rtrain:  40%|")
    assert output.endswith(" \r")
    assert "\n" not in output
