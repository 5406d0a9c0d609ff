"""`--split`, `--shuffle` and `--append`, which must read every record before they write any.

The records are spooled to a temporary LMDB, so that each image is preprocessed only once.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datatools.conversion.record_index import RecordIndex
from datatools.conversion.stratification import compute_seeded_rank
from datatools.core.annotations import Annotations, concatenate_annotations
from datatools.core.keys import build_key, extract_filename
from datatools.core.manifest import Shape
from datatools.core.records import Batch, Source, Split, compute_batch_size
from datatools.core.splits import SPLITS
from datatools.core.statistics import compute_image_digests
from datatools.core.stratification import compute_strata
from datatools.core.targets import TargetSpec
from datatools.duplicates.assignment import TRAIN
from datatools.errors import DataError
from datatools.formats.annotations import attach_annotations, read_annotations
from datatools.formats.lmdb_reader import open_lmdb
from datatools.formats.lmdb_writer import LmdbWriter
from datatools.storage import group_cache
from datatools.storage.dataset import Dataset
from datatools.utils.formatting import pluralize
from datatools.utils.log import get_logger
from datatools.utils.progress import Progress

logger = get_logger(__name__)


@dataclass
class _Spool:
    """The temporary LMDB of the new records, with their metadata in source order."""

    path: Path
    keys: list[bytes] = field(default_factory=list)
    source_splits: list[int] = field(default_factory=list)  # indices in SPLITS
    image_digests: list[bytes] = field(default_factory=list)  # only under --split
    source_keys: list[bytes] = field(default_factory=list)  # b"" in the training split
    annotations: list[Annotations] = field(default_factory=list)  # one for each batch


def rearrange_records(
    source: Source,
    scratch_directory: Path,
    *,
    fractions: Mapping[str, float],
    shuffle: bool,
    seed: int,
    base_dataset: Dataset | None,
) -> Source:
    """Assign records to their final splits and order.

    Args:
        source: The new records.
        scratch_directory: The path of the temporary LMDB.
        fractions: The fraction of each class to move from train to val and test.
        shuffle: Whether to shuffle the new records of each split.
        seed: The seed of the split and the shuffle.
        base_dataset: The data set that is appended to. Its records come first.

    Returns:
        `source` with its splits replaced.

    Raises:
        DataError: A split in `fractions` would be empty, or a record conflicts with `base_dataset`.
    """
    base = base_dataset
    spool = _write_spool(source, scratch_directory, base, compute_digests=bool(fractions))
    old_counts = {name: s.count for name, s in base.manifest.splits.items()} if base else {}
    old_annotations = [
        read_annotations(base.get_lmdb_path(name)).pad_targets(len(source.target.names))
        for name in old_counts
        if base
    ]
    annotations = concatenate_annotations(old_annotations + spool.annotations)
    assigned_splits, group_ids = np.array(spool.source_splits, np.intp), None
    if spool.keys and (fractions or (base and len({*old_counts, *source.splits}) > 1)):
        assigned_splits, group_ids = _assign_splits(
            spool, base, annotations, source.target, fractions, seed
        )

    splits: dict[str, Split] = {}
    old_ranges = dict(zip(old_counts, _list_consecutive_ranges(old_counts.values()), strict=True))
    old_total = sum(old_counts.values())
    final_order: list[int] = []
    for split_number, name in enumerate(SPLITS):
        indices = np.flatnonzero(assigned_splits == split_number).tolist()
        if shuffle:
            indices.sort(key=lambda index: compute_seeded_rank(seed, spool.keys[index]))
        record_count = len(indices) + old_counts.get(name, 0)
        if not record_count and name in fractions:
            noun = "groups" if source.group_column else "images"
            raise DataError(
                f"there are too few {'new' if base else 'different'} {noun} to give the "
                f"{name} split any. Raise its fraction in --split, or add images."
            )
        # An empty split of the source is retained, so that the writer reports it.
        if record_count or (name in source.splits and not base):
            new_keys = [spool.keys[index] for index in indices]
            old_lmdb_path = base.get_lmdb_path(name) if base and name in old_counts else None
            batches = _concatenate_records(old_lmdb_path, spool.path, new_keys, source.shape)
            # A split that `--split` does not change is stored exactly as it would be without it.
            if name != "train" and name in source.splits and not (shuffle or base):
                batches = _replace_keys(batches, [spool.source_keys[n] for n in indices])
            order = [*old_ranges.get(name, ()), *(old_total + index for index in indices)]
            batches = attach_annotations(batches, annotations.select_rows(order))
            splits[name] = Split(batches, record_count)
            final_order += order
    if group_ids is not None:
        group_cache.save_pending_group_ids(scratch_directory, group_ids[final_order])
    return replace(source, splits=splits)


def _list_consecutive_ranges(lengths: Iterable[int]) -> list[range]:
    return list(itertools.starmap(range, itertools.pairwise([0, *itertools.accumulate(lengths)])))


def _write_spool(
    source: Source, path: Path, base_dataset: Dataset | None, *, compute_digests: bool
) -> _Spool:
    base_records = RecordIndex(base_dataset) if base_dataset else None
    spool, record_indices, existing_count = _Spool(path), itertools.count(), 0
    with closing(LmdbWriter(path)) as writer:
        for name, split in source.splits.items():
            with Progress(f"reading {name}", split.count, " records") as progress:
                for full_batch in split.batches:
                    batch = full_batch
                    if base_records:
                        batch = base_records.select_new_records(full_batch, source.classes)
                    existing_count += len(full_batch.keys) - len(batch.keys)
                    spool.source_keys += [b""] * len(batch.keys) if name == "train" else batch.keys
                    batch = _renumber_keys(batch, record_indices)
                    writer.write_batch(batch)
                    spool.keys += batch.keys
                    spool.annotations.append(batch.annotations)
                    spool.source_splits += [SPLITS.index(name)] * len(batch.keys)
                    if compute_digests:
                        spool.image_digests += compute_image_digests(batch)
                    progress.advance(len(full_batch.keys))
    if existing_count:
        logger.info(
            f"{existing_count:,} of these records are in the data set already, and are not added "
            "again"
        )
    return spool


def _assign_splits(
    spool: _Spool,
    base_dataset: Dataset | None,
    annotations: Annotations,
    target: TargetSpec,
    fractions: Mapping[str, float],
    seed: int,
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the split of each new record, and the duplicate group of each old and new one."""
    # Imported here so that a conversion without these options does not load duplicate detection.
    from datatools.conversion import placement
    from datatools.duplicates import groups
    from datatools.duplicates.image_index import ImageIndex
    from datatools.duplicates.named_groups import merge_named_groups

    summaries = base_dataset.manifest.splits if base_dataset else {}
    lmdb_paths = {n: base_dataset.get_lmdb_path(n) for n in summaries} if base_dataset else {}
    # While this reader is open, `open_lmdb` reuses it and does not probe the spool for corruption.
    spool_reader = open_lmdb(spool.path, just_written=True)
    image_index = ImageIndex(lmdb_paths | {"new records": spool_reader.path})
    group_ids = groups.compute_group_ids(image_index)
    old_count = len(group_ids) - len(spool.keys)
    new_group_ids = merge_named_groups(group_ids, annotations.groups)[old_count:]
    source_splits = np.array(spool.source_splits, np.intp)
    splits, is_final = source_splits.copy(), source_splits != TRAIN
    if base_dataset:
        old_splits = np.repeat(
            [SPLITS.index(name) for name in summaries],
            [summary.count for summary in summaries.values()],
        )
        splits, is_final = placement.assign_appended_records(
            image_index.matches, group_ids, old_splits, source_splits, annotations.groups
        )
        placement.log_moved_records(
            spool.keys, source_splits, splits, has_groups=annotations.groups is not None
        )
    if fractions and len(movable_indices := np.flatnonzero(~is_final)):
        movable_group_ids = new_group_ids[movable_indices]
        is_shared = np.isin(movable_group_ids, new_group_ids[is_final])
        # Shared named groups have their own warning.
        has_copy = np.isin(group_ids[old_count:][movable_indices], group_ids[old_count:][is_final])
        if shared_count := int(has_copy.sum()):
            logger.info(
                f"the source's own splits share images: {pluralize(shared_count, 'record')} in "
                "train with a copy in val or test. Those splits are stored as the source gives "
                "them; `datatools audit` lists the copies."
            )
        digests = [spool.image_digests[index] for index in movable_indices.tolist()]
        targets = image_index.labels if annotations.targets is None else annotations.targets
        strata = compute_strata(targets[old_count:][movable_indices], target.type)
        splits[movable_indices] = placement.split_training_records(
            digests, strata, movable_group_ids, is_shared, fractions, seed
        )
    return splits, group_ids


def _replace_keys(batches: Iterable[Batch], keys: list[bytes]) -> Iterator[Batch]:
    remaining_keys = iter(keys)
    for batch in batches:
        yield replace(batch, keys=list(itertools.islice(remaining_keys, len(batch.keys))))


def _renumber_keys(batch: Batch, record_indices: Iterator[int]) -> Batch:
    keys = [build_key(next(record_indices), extract_filename(key)) for key in batch.keys]
    return replace(batch, keys=keys)


def _concatenate_records(
    old_lmdb_path: Path | None, spool_path: Path, spool_keys: list[bytes], image_shape: Shape
) -> Iterator[Batch]:
    """Yield all old records and then those of `spool_keys`, with keys numbered from 0."""
    batch_size = compute_batch_size(math.prod(image_shape))
    record_indices = itertools.count()
    old_batches = open_lmdb(old_lmdb_path).iterate_batches() if old_lmdb_path else ()
    new_batches: Iterable[Batch] = ()
    if spool_keys:
        reader = open_lmdb(spool_path, just_written=True)
        new_batches = (
            reader.read_batch(spool_keys[start : start + batch_size])
            for start in range(0, len(spool_keys), batch_size)
        )
    for batch in itertools.chain(old_batches, new_batches):
        yield _renumber_keys(batch, record_indices)
