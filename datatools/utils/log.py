"""The `datatools` and `trainer` loggers, which print plain lines on standard error by default."""

import sys
from functools import cache
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    import logging

_CLEAR_LINE = "\r\x1b[K"


def get_logger(name: str) -> logging.Logger:
    """Return a module's logger. `logging` is imported on first use, to keep `--help` fast.

    Args:
        name: The module's `__name__`. Its top-level package gets a handler unless it has one.
    """
    return cast("logging.Logger", _LazyLogger(name))


class _LazyLogger:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(_configure_logger(self._name), attribute)


@cache
def _configure_logger(name: str) -> logging.Logger:
    import logging

    class StandardErrorHandler(logging.Handler):
        """Writes to the current `sys.stderr`, over any progress bar on a terminal."""

        def emit(self, record: logging.LogRecord) -> None:
            prefix = _CLEAR_LINE if sys.stderr.isatty() else ""
            print(prefix + self.format(record), file=sys.stderr, flush=True)

    package_logger = logging.getLogger(name.partition(".")[0])
    if not package_logger.handlers:
        package_logger.addHandler(StandardErrorHandler())
        package_logger.propagate = False
    if package_logger.level == logging.NOTSET:
        package_logger.setLevel(logging.INFO)
    return logging.getLogger(name)
