"""Records the backbones that a run loads, and loads the same ones when it is continued."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from trainer.models.backbones.info import pin_backbones
from trainer.models.backbones.loader import track_backbones
from trainer.runs.locations import list_locations
from trainer.runs.record import Run
from trainer.runs.schema import BackboneRecord, Trace


@contextmanager
def record_backbones(stored: Run | Trace | None) -> Iterator[list[BackboneRecord]]:
    """Yield a list that holds, after the block, each backbone that the block loaded.

    Args:
        stored: The run or reference that is being continued or repeated. Its backbones' names
            resolve to the recorded revisions and directories.
    """
    records: list[BackboneRecord] = []
    locations = {x.name: _find_backbone(x, stored) for x in stored.backbones} if stored else {}
    with pin_backbones(locations), track_backbones() as loaded:
        yield records
    records += (
        BackboneRecord(name=x.name, location=x.location, revision=x.revision, sha256=x.sha256)
        for x in loaded
    )


def bind_backbones[T](function: Callable[[], T], records: list[BackboneRecord]) -> Callable[[], T]:
    """Return `function`, wrapped so that it loads the backbones in `records` and no later ones."""
    return pin_backbones({record.name: record.location for record in records})(function)


def _find_backbone(record: BackboneRecord, stored: Run | Trace) -> str:
    """A local directory may have moved with the run. The run comparison verifies its digest."""
    if record.revision is not None:
        return record.location
    paths = list_locations(Path(record.location), stored) if isinstance(stored, Run) else iter(())
    return str(next(paths, record.name))
