"""The metrics log: `metrics.jsonl`, and the same values for TensorBoard."""

import json
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TextIO

from datatools.utils import filesystem
from datatools.utils.log import get_logger
from trainer.runs.json_record import get_typed_value

logger = get_logger(__name__)

METRICS_FILENAME = "metrics.jsonl"
TENSORBOARD_DIRECTORY = "tensorboard"
SUBSET_SIZE_COLUMN = "subset_size"  # in the rows of an evaluation that scored only some records

MetricsRow = dict[str, Any]  # `step`, and each metric's value at that step
_SYNTAX_ERRORS = json.JSONDecodeError, UnicodeDecodeError


def read_metrics(run_directory: Path) -> list[MetricsRow]:
    """Return the rows of a run's log. A damaged line is logged and skipped."""
    path = run_directory / METRICS_FILENAME
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    rows = []
    for line_number, line in enumerate(lines, 1):
        try:
            rows.append(_parse_row(line))
        except ValueError as error:
            # A last line without a newline is still being written, or was truncated by a kill.
            if line.strip() and line_number < len(lines):
                reason = "it is not JSON" if isinstance(error, _SYNTAX_ERRORS) else error
                logger.info(f"{path} line {line_number} is damaged, and is skipped: {reason}")
    return rows


def get_scalar_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Return the NumPy values of `metrics` that are scalars, as floats."""
    return {name: float(value) for name, value in metrics.items() if not value.ndim}


def convert_to_json_number(value: Any) -> float | None:
    """Return `value` as a float, or None if it is NaN or infinite."""
    return float(value) if math.isfinite(value) else None


class MetricsLog:
    """Appends rows to a run's log and to its TensorBoard events.

    Args:
        run_directory: The run's directory.
        start_step: The step after which training continues. Later rows are removed.
        should_retain: Whether the existing row of a step up to `start_step` is retained.
    """

    def __init__(
        self, run_directory: Path, start_step: int, should_retain: Callable[[int], bool]
    ) -> None:
        from trainer.runs.tensorboard import EventWriter  # slow to import, and unused by readers

        self.retained_rows = [
            row
            for row in read_metrics(run_directory)
            if row["step"] <= start_step and should_retain(row["step"])
        ]
        self.last_row: MetricsRow = self.retained_rows[-1] if self.retained_rows else {}
        self._path = run_directory / METRICS_FILENAME
        self._stream = self._rewrite_file("".join(map(_format_row, self.retained_rows)).encode())
        self._event_writer = EventWriter(run_directory / TENSORBOARD_DIRECTORY, start_step + 1)

    def write(self, row: MetricsRow) -> None:
        """Append `row`, or replace the last row if it has the same step."""
        if row["step"] == self.last_row.get("step"):
            self._stream.close()
            lines = self._path.read_bytes().splitlines(keepends=True)
            self._stream = self._rewrite_file(b"".join(lines[:-1]))
        self.last_row = row
        self._stream.write(_format_row(row))
        self._stream.flush()
        self._event_writer.write_scalars(row)

    def sync(self) -> None:
        """Flush the file to the disk."""
        os.fsync(self._stream.fileno())

    def close(self) -> None:
        self._stream.close()
        self._event_writer.close()

    def _rewrite_file(self, content: bytes) -> TextIO:
        """Replace the file's content, and return a stream that appends to it."""
        filesystem.write_bytes_atomically(self._path, content)
        return self._path.open("a", encoding="utf-8", newline="\n")


def _parse_row(line: bytes) -> MetricsRow:
    row: MetricsRow = json.loads(line)
    get_typed_value(row, "step", int)
    for name, value in row.items():
        if value is not None:
            get_typed_value(row, name, float)
    return row


def _format_row(row: MetricsRow) -> str:
    """JSON has no NaN or infinity, so they are written as null."""
    finite_row = {
        name: value if value is not None and math.isfinite(value) else None
        for name, value in row.items()
    }
    return json.dumps(finite_row) + "\n"
