"""Calls a function under a given runtime: in this process if possible, else in a subprocess.

A program that has already imported or used Keras has fixed its backend, devices, threads and
oneDNN. Training there would be slower than from the command line, and would give other bits.
"""

import signal
import threading
from collections.abc import Callable
from typing import Any

from loky import ProcessPoolExecutor
from loky.backend import get_context

from trainer.engines import keras_import, startup
from trainer.engines.runtime import Runtime
from trainer.utils import signals


def call_with_runtime[Result](
    function: Callable[..., Result],
    runtime: Runtime,
    *arguments: Any,
    force_subprocess: bool = False,
) -> Result:
    """Start `runtime`, and return `function(started_runtime, *arguments)`.

    Args:
        function: A picklable function. Keras must not be imported before the runtime has started,
            so it imports the modules that need Keras in its body.
        runtime: The requested engine, devices and threads.
        *arguments: Picklable values, which may hold Keras objects.
        force_subprocess: Whether to use a subprocess even if this process could start `runtime`.
    """
    if not force_subprocess and (started_runtime := startup.start_runtime(runtime)):
        return function(started_runtime, *arguments)
    stop_request = get_context().Semaphore(0)
    with ProcessPoolExecutor(
        1, initializer=_forward_stop_requests, initargs=(stop_request,)
    ) as pool:
        # A separate call, because the runtime must start before `arguments` are unpickled.
        is_cli_process = keras_import.is_cli_process
        started_runtime = pool.submit(_start_subprocess_runtime, runtime, is_cli_process).result()
        with signals.handle_signals(dict.fromkeys(signals.STOP_SIGNALS, stop_request.release)):
            result: Result = pool.submit(function, started_runtime, *arguments).result()
    return result


def _forward_stop_requests(stop_request: Any) -> None:
    """Raise SIGTERM in this process whenever the semaphore `stop_request` is released.

    On Windows, a SIGTERM from the parent would kill the process without running its handler.
    """

    def raise_sigterm_on_request() -> None:
        while stop_request.acquire():
            signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=raise_sigterm_on_request, daemon=True).start()


def _start_subprocess_runtime(runtime: Runtime, is_cli_process: bool) -> Runtime | None:
    keras_import.is_cli_process = is_cli_process
    return startup.start_runtime(runtime)
