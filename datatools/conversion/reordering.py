"""Restores the source order of images that had to be preprocessed in another order."""

import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from datatools.core.records import compute_batch_size
from datatools.sources.base import SourceItem
from datatools.storage.preprocessor import PreprocessedBatch
from datatools.utils.progress import Progress

PreprocessedItems = tuple[list[SourceItem], PreprocessedBatch]


def restore_source_order(
    results: Iterable[PreprocessedItems], items: list[SourceItem], spool_directory: Path | None
) -> Iterator[PreprocessedItems]:
    """Spool the finished records to an unnamed file, and yield them in the order of `items`.

    Args:
        results: The valid items with their pixels, in any order.
        items: All items in source order. Each has a different `location`.
        spool_directory: Where to spool, or None for the system's temporary directory.
    """
    offsets: dict[str, int] = {}
    record_bytes = 1
    with tempfile.TemporaryFile(dir=spool_directory) as spool:
        with Progress("reading the archive", len(items), " files") as progress:
            for job_items, result in results:
                shape, dtype = result.pixels.shape[1:], result.pixels.dtype
                record_bytes = result.pixels[0].nbytes
                for index, item in enumerate(job_items):
                    offsets[item.location] = spool.tell()
                    spool.write(result.pixels[index].data)
                    if has_files := bool(result.files):
                        pickle.dump(result.files[index], spool)
                progress.advance(len(job_items))
        valid_items = (item for item in items if item.location in offsets)
        for chunk in itertools.batched(valid_items, compute_batch_size(record_bytes), strict=False):
            pixels, files = np.empty((len(chunk), *shape), dtype), []
            for image, item in zip(pixels, chunk, strict=True):
                spool.seek(offsets[item.location])
                spool.readinto(image.data)
                if has_files:
                    files.append(pickle.load(spool))
            yield list(chunk), PreprocessedBatch(pixels, files, {}, None)
