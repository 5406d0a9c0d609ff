"""Temporary signal handlers, which are installed only in the main thread."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def handle_signals(actions: Mapping[signal.Signals, Callable[[], None]]) -> Iterator[None]:
    """Within the block, call each signal's action. A second Ctrl-C raises `KeyboardInterrupt`."""

    def dispatch_signal(signal_number: int, _frame: object) -> None:
        if signal_number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        actions[signal.Signals(signal_number)]()

    with _install_handler(actions, dispatch_signal):
        yield


def exit_on_interrupt() -> AbstractContextManager[None]:
    """Let Ctrl-C end the process at once, even while it waits in native code."""
    return _install_handler([signal.SIGINT], signal.SIG_DFL)


@contextmanager
def _install_handler(signal_numbers: Iterable[signal.Signals], handler: Any) -> Iterator[None]:
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        signal_number: signal.signal(signal_number, handler)
        for signal_number in signal_numbers
        if is_main_thread
    }
    try:
        yield
    finally:
        for signal_number, previous_handler in previous_handlers.items():
            signal.signal(signal_number, previous_handler or signal.SIG_DFL)
