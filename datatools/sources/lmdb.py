"""Reads existing Caffe LMDBs with raw, encoded or float records."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from datatools.core import keys
from datatools.core.manifest import Channels, Manifest, read_manifest
from datatools.core.splits import parse_split_name
from datatools.core.targets import format_tag_label, format_value_label
from datatools.errors import DataError
from datatools.formats import datum
from datatools.formats.annotations import read_annotations
from datatools.formats.caffe_pb2 import Datum
from datatools.formats.lmdb_reader import get_data_file, get_database_path, is_lmdb, open_lmdb
from datatools.formats.registry import get_annotation_names, list_manifest_entries
from datatools.images import decoding
from datatools.images.resize import Size
from datatools.sources.base import ReaderContext, SourceItem, SplitIndex, SplitIndexes
from datatools.sources.file_listing import list_source_subdirectories
from datatools.storage.preprocessor import Preprocessor
from datatools.utils.progress import Progress

# The preprocessing of Caffe's `convert_imageset`.
_IMAGESET_PREPROCESSOR = Preprocessor(None, fit="squash", bit_depth=16, color_profile="ignored")


class SingleLmdbReader:
    """Reads one LMDB as one split."""

    supported_options = frozenset({"channels"})

    def matches(self, path: Path, context: ReaderContext) -> bool:
        return is_lmdb(path)

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        return {None: index_lmdb(path, context.channels)}


class LmdbDirectoryReader:
    """Reads a directory of LMDBs whose names contain their splits, such as `pets_train_lmdb`."""

    supported_options = frozenset({"channels"})

    def matches(self, path: Path, context: ReaderContext) -> bool:
        return (
            path.is_dir()
            and not list_source_subdirectories(path, context.output_directory)
            and bool(find_split_lmdbs(path))
        )

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        return {
            split: index_lmdb(lmdb_path, context.channels)
            for split, lmdb_path in find_split_lmdbs(path).items()
        }


def index_lmdb(path: Path, channel_order: Channels) -> SplitIndex:
    """Scan an LMDB for its labels and its record format.

    Args:
        path: The LMDB, or its data file.
        channel_order: The value of `--channels`, for raw three-channel records.

    Returns:
        The index of its records.

    Raises:
        DataError: The LMDB is unreadable, or `channel_order` contradicts its records or manifest.
    """
    lmdb_path = get_database_path(path)
    reader = open_lmdb(lmdb_path)
    label_counts: Counter[str] = Counter()
    channel_count, is_encoded = 0, False
    manifest = find_owning_manifest(lmdb_path)
    is_imageset = not manifest and keys.is_imageset_key(next(reader.items())[0])
    image_sizes: set[Size] = set()
    with Progress(f"reading {lmdb_path.name}", reader.count, " records") as progress:
        for _, value in reader.items():
            progress.advance(1)
            try:
                record = datum.parse_datum(value)
            except DataError:  # reported or skipped later, when the record is decoded
                label_counts["0"] += 1
                continue
            label_counts[str(record.label)] += 1
            is_encoded |= record.encoded
            if is_imageset and len(image_sizes) < 2 and (size := _read_image_size(record)):
                image_sizes.add(size)
            # Caffe stores files unchanged, so a color data set can start with a grayscale image.
            if not channel_count or (record.encoded and channel_count == 1):
                with suppress(DataError):
                    channel_count = len(datum.decode_datum(value)[0])

    def iterate_items() -> Iterator[SourceItem]:
        for key, value in open_lmdb(lmdb_path).items():
            label = "0"
            with suppress(DataError):
                label = str(datum.parse_datum(value).label)
            yield SourceItem(key, label, value, keys.format_record_location(lmdb_path, key))

    applied_preprocessor = Preprocessor.from_manifest(manifest) if manifest else None
    if not manifest and (is_imageset or is_encoded):
        # Records of several sizes were not resized.
        size = image_sizes.pop() if len(image_sizes) == 1 else None
        applied_preprocessor = replace(_IMAGESET_PREPROCESSOR, size=size)
    stored_order: Channels = manifest.channels if manifest else None
    if channel_count == 1 or is_encoded:
        stored_order = "gray" if channel_count == 1 else "bgr"
    if channel_order and (channel_count != 3 or stored_order not in (None, channel_order)):
        actual = f"are {stored_order}" if stored_order else f"have {channel_count} channels"
        raise DataError(
            f"--channels {channel_order} does not apply to {lmdb_path}: its records {actual}"
        )
    index = SplitIndex(
        path=lmdb_path,
        iterate_items=iterate_items,
        label_counts=label_counts,
        item_bytes=get_data_file(lmdb_path).stat().st_size // reader.count,
        input_paths=frozenset({str(lmdb_path)}),
        classes=manifest.classes if manifest else None,
        channels=stored_order or channel_order,
        channel_count=channel_count,
        iterate_batches=None if is_encoded else lambda: open_lmdb(lmdb_path).iterate_batches(),
        applied_preprocessor=applied_preprocessor,
        holds_records=True,
        is_lmdb=True,
        has_original_files=is_encoded and not manifest,
        has_integer_labels=True,
    )
    return _add_annotations(index, manifest) if manifest else index


def _add_annotations(index: SplitIndex, manifest: Manifest) -> SplitIndex:
    """Give the items of a data set's LMDB their stored targets and groups."""
    if not (annotations := read_annotations(index.path)):
        return index
    target, labels, iterate_records = manifest.target, [], index.iterate_items
    if annotations.targets is not None:
        labels = [
            format_value_label(row.tolist())
            if target.type == "regression"
            else format_tag_label(target.names[tag] for tag in row.nonzero()[0])
            for row in annotations.targets
        ]
        index = replace(
            index,
            label_counts=Counter(labels),
            has_integer_labels=False,
            label_names=target.names if target.type == "regression" else (),
            target_type=target.type,
        )

    def iterate_items() -> Iterator[SourceItem]:
        for record_index, item in enumerate(iterate_records()):
            yield item._replace(
                label=labels[record_index] if labels else item.label,
                group="" if annotations.groups is None else annotations.groups[record_index],
            )

    return replace(index, iterate_items=iterate_items, group_column=manifest.group_column)


def infer_lmdb_preprocessor(lmdb_path: Path) -> Preprocessor:
    """Infer the preprocessing that converts an image file to the format of an LMDB's records.

    It is that of the data set that owns the LMDB. Without one, it is `convert_imageset`'s if the
    keys have that tool's format, and otherwise the default. Only the first record is read.

    Args:
        lmdb_path: The LMDB, or its data file.

    Returns:
        A preprocessor whose `size` is the records'. `channels` is None if their order is unknown.

    Raises:
        DataError: `lmdb_path` is not a readable LMDB.
    """
    if manifest := find_owning_manifest(get_database_path(lmdb_path)):
        return Preprocessor.from_metadata(vars(manifest))
    record = open_lmdb(lmdb_path).read_first_record()
    channel_count, height, width = record.pixels.shape
    channels: Channels = "gray" if channel_count == 1 else "bgr" if record.is_encoded else None
    if keys.is_imageset_key(record.key):
        return replace(_IMAGESET_PREPROCESSOR, channels=channels, size=(height, width))
    if record.is_encoded:
        return replace(_IMAGESET_PREPROCESSOR, channels=channels, size=(height, width), fit="crop")
    return Preprocessor(channels, (height, width))


def _read_image_size(record: Datum) -> Size | None:
    if not record.encoded:
        return record.height, record.width
    try:
        return decoding.read_image_size(record.data)
    except DataError:  # reported later, when the record is decoded
        return None


def find_owning_manifest(path: Path) -> Manifest | None:
    """Return the manifest in the parent directory of `path`, if `path` holds its images."""
    path = path.resolve()
    with suppress(DataError, OSError):
        manifest = read_manifest(path.parent)
        if path.name in list_manifest_entries(manifest) and not any(
            path.name in get_annotation_names(manifest.name, split) for split in manifest.splits
        ):
            return manifest
    return None


def find_split_lmdbs(directory: Path) -> dict[str, Path]:
    """Find LMDBs whose names contain their splits, as in Caffe's examples.

    Args:
        directory: The directory to search, without its subdirectories.

    Returns:
        The path of each split's LMDB.

    Raises:
        DataError: An LMDB's name has no split or several, or two LMDBs have the same split.
    """
    lmdb_paths: dict[str, Path] = {}
    for path in sorted(directory.iterdir()):
        splits = {parse_split_name(word) for word in re.split(r"[\W_]+", path.name)} - {None}
        if not ((splits or path.is_dir()) and is_lmdb(path)):
            continue
        if len(splits) != 1 or (split := str(splits.pop())) in lmdb_paths:
            raise DataError(
                f"it is unclear which split {path} is. Name each: train=PATH val=PATH test=PATH"
            )
        lmdb_paths[split] = path
    return lmdb_paths
