"""Writes a run's metrics for TensorBoard."""

import time
from pathlib import Path
from typing import Any

from trainer.utils.imports import block_imports

# tensorboardX would import PyTorch, which takes over a second, for one type annotation.
with block_imports("torch"):
    from tensorboardX.proto.event_pb2 import Event, SessionLog
    from tensorboardX.record_writer import RecordWriter


class EventWriter:
    """Writes a new event file. TensorBoard purges earlier files' events from `purge_step` on.

    Unlike `tensorboardX.SummaryWriter`, it starts no thread and flushes each event, so that a
    killed run loses none.
    """

    def __init__(self, log_directory: Path, purge_step: int) -> None:
        log_directory.mkdir(exist_ok=True)
        path = log_directory.absolute() / f"events.out.tfevents.{time.time():.6f}"
        self._record_writer = RecordWriter(str(path))
        self._write_event(file_version="brain.Event:2")
        self._write_event(step=purge_step, session_log=SessionLog(status=SessionLog.START))

    def write_scalars(self, row: dict[str, Any]) -> None:
        """Write each value of a metrics row at the row's `step`."""
        values = [{"tag": name, "simple_value": row[name]} for name in row if name != "step"]
        self._write_event(step=row["step"], summary={"value": values})

    def close(self) -> None:
        self._record_writer.close()

    def _write_event(self, **fields: Any) -> None:
        self._record_writer.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._record_writer.flush()
