"""Progress on standard error, drawn by tqdm: a bar on a terminal, plain lines when redirected."""

import shutil
import sys
import threading
import time
from functools import cache
from typing import Any, Self

# Seconds before the first display, and between displays.
_TERMINAL_INTERVAL = 0.25
_REDIRECTED_INTERVAL = 5.0


class Progress:
    """A context manager that shows count, rate and remaining time. Short work shows nothing.

    Args:
        title: The text before the bar.
        total: The final count, or None if it is unknown.
        unit: The unit of the rate. "B" gets SI prefixes.
        initial: The count at the start, for resumed work.
    """

    def __init__(self, title: str, total: int | None, unit: str, initial: int = 0) -> None:
        self._title, self._total, self._unit = title, total, unit
        self._initial = self._count = initial
        self._detail = ""
        self._is_terminal = sys.stderr.isatty()
        self._interval = _TERMINAL_INTERVAL if self._is_terminal else _REDIRECTED_INTERVAL
        self._start_time = self._display_time = time.monotonic()
        self._bar: Any = None

    def advance(self, amount: int, detail: str = "") -> None:
        """Add `amount` to the count, and show `detail` after the rate."""
        self._count += amount
        self._detail = detail
        if time.monotonic() - self._display_time >= self._interval:
            self._refresh_bar()

    def _refresh_bar(self) -> None:
        self._display_time = time.monotonic()
        if self._bar is None:
            self._bar = self._create_bar()
        self._bar.n = self._count
        self._bar.set_postfix_str(self._detail, refresh=True)

    def _create_bar(self) -> Any:
        bar = _import_bar_class()(
            desc=self._title,
            total=self._total,
            initial=self._initial,
            unit=self._unit,
            unit_scale=self._unit == "B",
            file=sys.stderr if self._is_terminal else _LineStream(),
            ncols=shutil.get_terminal_size().columns - 1 if self._is_terminal else 0,
            nrows=0,  # tqdm hides the bar if it measures a terminal that reports no size
            position=0,
            leave=False,
            smoothing=0,
            delay=1e-3,  # any delay keeps the constructor from displaying the initial count
        )
        bar.start_t -= time.monotonic() - self._start_time
        return bar

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._bar is None:
            return
        if not self._is_terminal and error_type is None and self._bar.n != self._count:
            self._refresh_bar()
        self._bar.close()


class _LineStream:
    """Writes each of tqdm's redraws to standard error as a line of its own."""

    def write(self, text: str) -> None:
        if line := text.strip():
            sys.stderr.write(line + "\n")

    def flush(self) -> None:
        sys.stderr.flush()


@cache
def _import_bar_class() -> Any:
    from tqdm import tqdm  # this import takes longer than many commands

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # no monitor thread

    Bar.set_lock(threading.RLock())  # the default lock starts a multiprocessing resource tracker
    return Bar
