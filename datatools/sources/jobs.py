"""Computes how many items of a source a worker process handles in one job."""

from collections.abc import Sequence

from datatools.core.records import compute_batch_size
from datatools.utils.virtual_paths import get_size, is_file

_SAMPLE_FILE_COUNT = 32
_MIN_ITEM_BYTES = 2048


def estimate_file_size(paths: Sequence[str]) -> int:
    """Return the mean size in bytes of evenly spaced files among `paths`, ignoring missing ones."""
    sample = paths[:: max(1, len(paths) // _SAMPLE_FILE_COUNT)]
    sizes = list(map(get_size, filter(is_file, sample)))
    return sum(sizes) // max(1, len(sizes))


def compute_job_size(record_bytes: int, item_bytes: int) -> int:
    """Compute the number of items in one job.

    The result depends only on the data. LMDB's page layout depends on the batch boundaries, so a
    size that depended on the core count would change the stored bytes.

    Args:
        record_bytes: The size of one output record.
        item_bytes: The size of a typical input item.

    Returns:
        The item count, at least 1.
    """
    return compute_batch_size(max(record_bytes, item_bytes, _MIN_ITEM_BYTES))
