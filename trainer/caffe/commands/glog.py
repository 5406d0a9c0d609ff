"""Log lines in Caffe's glog format, which users' scripts parse by pattern and by column."""

import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from datatools.utils.log import get_logger
from trainer.data.datasets import Arrays

if TYPE_CHECKING:
    from trainer.caffe.net.builder import CaffeNet

logger = get_logger(__name__)

_log_path: Path | None = None


def set_log_directory(log_directory: str) -> None:
    """Also write later lines to `caffe.INFO` in `log_directory`. An empty string disables that."""
    global _log_path
    _log_path = Path(log_directory, "caffe.INFO").expanduser() if log_directory else None
    if _log_path:
        _log_path.parent.mkdir(parents=True, exist_ok=True)
        target = _log_path.with_name(f"caffe.log.INFO.{datetime.now():%Y%m%d-%H%M%S}.{os.getpid()}")
        target.touch()
        _log_path.unlink(missing_ok=True)
        try:
            _log_path.symlink_to(target.name)
        except OSError:  # Windows needs privileges for a symbolic link, but not for a hard link
            _log_path.hardlink_to(target)


def log_glog(message: str, source: str = "solver.cpp:0", seconds_ago: float = 0) -> None:
    """Log a message with glog's prefix.

    Args:
        message: The text after the prefix.
        source: The file and line in the prefix. The file is the one that Caffe logs it from.
        seconds_ago: How far to backdate the timestamp.
    """
    timestamp = datetime.now() - timedelta(seconds=seconds_ago)
    line = f"I{timestamp:%m%d %H:%M:%S.%f} {os.getpid():5d} {source}] {message}"
    logger.info(line)
    if _log_path:
        with _log_path.open("a", encoding="utf-8") as file:
            print(line, file=file)


def format_outputs(net: CaffeNet, values: Arrays, *, weighted: bool = True) -> Iterator[str]:
    """Yield `name = value` for each element of each of the net's outputs.

    Args:
        net: The net.
        values: Its outputs, by key.
        weighted: Whether to append the weighted value of an output that has a loss weight.
    """
    for output in net.outputs:
        weight = output.loss_weight if weighted else 0
        for value in np.ravel(values[output.key]).tolist():
            suffix = f" (* {weight:g} = {weight * value:g} loss)" if weight else ""
            yield f"{output.name} = {value:g}{suffix}"
