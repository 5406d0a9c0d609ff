"""Reads a catalog data set, with the keys and bytes that Caffe's converters produce."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from datatools.core.keys import format_key
from datatools.core.records import Batch, Source, Split
from datatools.download.cache import fetch
from datatools.download.catalog import CatalogEntry
from datatools.errors import DataError
from datatools.sources.base import SourceIndex, SourceItem, SplitIndex
from datatools.sources.catalog.search import DatasetFiles, find_dataset_files, open_published_files
from datatools.utils.environment import StrPath
from datatools.utils.formatting import format_chw_as_hwc, format_dimensions
from datatools.utils.log import get_logger

logger = get_logger(__name__)


def open_catalog_source(
    entry: CatalogEntry, files_from: StrPath | None, mirror: StrPath | None
) -> Source:
    """Open the files of a catalog data set.

    Args:
        entry: The data set.
        files_from: A directory or archive that has its files, or None to fetch them.
        mirror: The mirror to fetch them from.

    Returns:
        The source. Each file is parsed and validated when its batches are read.

    Raises:
        DataError: The files cannot be found or fetched.
    """
    if files_from is None:
        dataset_files = open_published_files(entry, fetch(entry.name, mirror=mirror))
    else:
        dataset_files = find_dataset_files(entry, Path(files_from).expanduser())
    if not dataset_files.is_verified:
        logger.info(
            f"these are not the published archives of {entry.name}, so no checksum covers them"
        )
    is_complete_by_file: dict[str, bool] = {}
    return Source(
        name=entry.name,
        shape=entry.shape,
        channels="gray" if entry.shape[2] == 1 else "rgb",
        classes=entry.classes,
        splits={
            split: Split(_iterate_batches(entry, dataset_files, split, is_complete_by_file), count)
            for split, count in entry.counts.items()
        },
        origin=entry.name,
        verified=dataset_files.is_verified,
        input_paths=frozenset(str(file.path) for file in dataset_files.files.values()),
    )


def index_catalog_source(source: Source, origin: str) -> SourceIndex:
    """Index the records of a catalog data set, for a conversion that modifies them.

    Args:
        source: The result of `open_catalog_source`.
        origin: The origin to record in the manifest.

    Returns:
        An index whose items can be iterated once.
    """

    def index_split(split_name: str, split: Split) -> SplitIndex:
        def iterate_items() -> Iterator[SourceItem]:
            for batch in split.batches:
                for key, value, label in zip(batch.keys, batch.values, batch.labels, strict=True):
                    location = f"{split_name} record {format_key(key)}"
                    yield SourceItem(key, str(label), value, location)

        # Only the total count and the set of labels are used, and the catalog gives both.
        label_counts = Counter(dict.fromkeys(map(str, range(len(source.classes))), 0))
        label_counts["0"] = split.count or 0
        return SplitIndex(
            path=Path(source.origin),
            iterate_items=iterate_items,
            label_counts=label_counts,
            item_bytes=math.prod(source.shape),
            input_paths=source.input_paths,
            classes=source.classes,
            channels=source.channels,
            channel_count=source.shape[2],
            iterate_batches=lambda: split.batches,
            holds_records=True,
            has_integer_labels=True,
        )

    splits = {name: index_split(name, split) for name, split in source.splits.items()}
    return SourceIndex(splits, origin, source.verified)


def _iterate_batches(
    entry: CatalogEntry,
    dataset_files: DatasetFiles,
    split: str,
    is_complete_by_file: dict[str, bool],
) -> Iterator[Batch]:
    """Read one split.

    `is_complete_by_file` is shared by all splits. It records whether each file that has been read
    has its published record count.
    """
    layout, expected_count, record_count = dataset_files.layout, entry.counts[split], 0
    shards = layout.shards[split]
    for shard in shards:
        files = [dataset_files.files[name] for name in shard]
        image_file, label_file = files[0].location, files[-1].location
        pixels, labels = layout.read_shard(*files)
        _validate_image_shape(entry, pixels, image_file)
        _validate_label_range(entry, labels, label_file)
        is_complete_by_file[image_file] = len(labels) == expected_count // len(shards)
        # A CIFAR file has no header, so truncation at a record boundary is detected by comparison.
        if len(shard) == 1 and len(set(is_complete_by_file.values())) > 1:
            short_file = next(
                f for f, is_complete in is_complete_by_file.items() if not is_complete
            )
            raise DataError(
                f"{short_file} is truncated or damaged: it lacks the published record count"
            )
        if record_count + len(labels) > expected_count:
            raise DataError(
                f"{image_file} has more records than the {split} split of {entry.name}, which "
                f"has {expected_count:,}"
            )
        yield from layout.iterate_batches(pixels, labels, record_count)
        record_count += len(labels)
    if record_count != expected_count:
        logger.info(
            f"this {split} split has {record_count:,} records; {entry.name} has {expected_count:,}"
        )


def _validate_image_shape(entry: CatalogEntry, pixels: NDArray[Any], location: str) -> None:
    height, width, channel_count = entry.shape
    if pixels.shape[1:] != (channel_count, height, width):
        raise DataError(
            f"the images in {location} are {format_chw_as_hwc(pixels.shape[1:])}, "
            f"but those of {entry.name} are {format_dimensions(entry.shape)}"
        )


def _validate_label_range(entry: CatalogEntry, labels: NDArray[Any], location: str) -> None:
    (invalid_indices,) = ((labels < 0) | (labels >= len(entry.classes))).nonzero()
    if invalid_indices.size:
        index = invalid_indices[0]
        raise DataError(
            f"{location}: record {index} has the label {labels[index]}, but the labels "
            f"of {entry.name} run from 0 to {len(entry.classes) - 1}"
        )
