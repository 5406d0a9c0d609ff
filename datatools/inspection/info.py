"""`info`: a description of a data set, an LMDB or a mean file."""

from collections import Counter
from pathlib import Path
from typing import Any

from datatools.core.manifest import Channels
from datatools.core.statistics import SplitStatistics
from datatools.formats import binaryproto, registry
from datatools.formats.annotations import attach_annotations, read_annotations
from datatools.formats.lmdb_reader import get_data_file, is_lmdb, open_lmdb
from datatools.formats.lmdb_scanner import scan_lmdb
from datatools.inspection.target import InspectionTarget, resolve_target
from datatools.utils.environment import StrPath

_BLOCK_BYTES = 512


def info(path: StrPath, *, channels: Channels = None) -> dict[str, Any]:
    """Describe a data set, an LMDB, a directory of LMDBs or a mean file.

    Args:
        path: What to describe. A bare LMDB is read completely.
        channels: "rgb" or "bgr", if the files do not record the channel order.

    Returns:
        The fields of `dataset.json` for a data set. Otherwise a dictionary whose `kind` is "lmdb",
        "lmdbs" or "mean", with the fields that docs/inspecting.md lists.

    Raises:
        DataError: `path` cannot be read, or `channels` contradicts the recorded order.
    """
    target = resolve_target(path)
    channel_order = target.resolve_channel_order(channels)
    if target.dataset and target.is_dataset:
        if "lmdb" in target.dataset.manifest.stored_as:
            for lmdb_path in target.find_lmdb_paths().values():
                open_lmdb(lmdb_path)  # fails if it is missing, empty or truncated
        return target.dataset.manifest.to_json()
    if target.is_mean:
        return _describe_mean_file(target.path, channel_order)
    if is_lmdb(target.path):
        return _describe_lmdb(target, target.path, channel_order)
    splits = {
        split: _describe_lmdb(target, path, channel_order)
        for split, path in target.find_lmdb_paths().items()
    }
    return {"kind": "lmdbs", "splits": splits}


def measure_format_sizes(path: StrPath) -> dict[str, int | None]:
    """Return the size in bytes of each storage format of the data set at `path`.

    The size of an image directory is None, because measuring it would stat every file.
    """
    dataset = resolve_target(path).dataset
    if dataset is None:
        return {}
    name, splits = dataset.manifest.name, dataset.manifest.splits
    sizes: dict[str, int | None] = dict.fromkeys(dataset.manifest.stored_as)
    has_target_lmdbs = not dataset.manifest.target.is_class
    for storage_format in sizes.keys() & {"lmdb", "npz"}:
        entry_names = {registry.get_entry_name(storage_format, name, split) for split in splits}
        if storage_format == "lmdb" and has_target_lmdbs:
            entry_names |= {registry.get_annotation_names(name, split)[0] for split in splits}
        sizes[storage_format] = sum(
            _measure_disk_usage(dataset.path / entry_name) for entry_name in entry_names
        )
    return sizes


def _measure_disk_usage(path: Path) -> int:
    file_stat = get_data_file(path).stat()
    # Some writers leave a sparse file of the full map size, typically 1 TB.
    return min(file_stat.st_size, getattr(file_stat, "st_blocks", file_stat.st_size) * _BLOCK_BYTES)


def _describe_mean_file(path: Path, channel_order: Channels) -> dict[str, Any]:
    mean = binaryproto.read_mean(path)
    return {
        "kind": "mean",
        "shape": _to_hwc_shape(mean.shape),
        "channels": "gray" if len(mean) == 1 else channel_order,
        "mean": mean.mean(axis=(1, 2), dtype="float64").round(6).tolist(),
        "range": [mean.min().item(), mean.max().item()],
        "bytes": _measure_disk_usage(path),
    }


def _describe_lmdb(target: InspectionTarget, path: Path, channel_order: Channels) -> dict[str, Any]:
    label_counts: Counter[int] = Counter()
    shapes, statistics = set(), SplitStatistics()
    for batch in attach_annotations(scan_lmdb(path), read_annotations(path)):
        label_counts.update(batch.labels.tolist())
        shapes.add(batch.pixels.shape[1:])
        if len(shapes) == 1:
            statistics.add_batch(batch)
    first_record = open_lmdb(path).read_first_record()
    sorted_shapes = sorted(
        map(_to_hwc_shape, shapes), key=lambda shape: (shape[0] * shape[1], shape)
    )
    unencoded_type = "raw" if first_record.pixels.dtype == "uint8" else "float"
    has_uniform_shape = len(shapes) == 1
    mean, std = (
        map(list, statistics.compute_channel_statistics()) if has_uniform_shape else (None, None)
    )
    if all(shape[0] == 1 for shape in shapes):
        channel_order = "gray"
    elif first_record.is_encoded:
        channel_order = "bgr"
    record_count = label_counts.total()
    if not target.target_spec.is_class:
        label_counts = Counter(
            {tag: statistics.label_counts[tag] for tag in range(len(target.classes))}
        )
    return {
        "kind": "lmdb",
        "count": record_count,
        "records": "encoded" if first_record.is_encoded else unencoded_type,
        "shape": sorted_shapes[0] if has_uniform_shape else None,
        "smallest": sorted_shapes[0],
        "largest": sorted_shapes[-1],
        "channels": channel_order,
        "labels": [
            {"label": label, "class": target.get_class_name(label), "count": count}
            for label, count in sorted(label_counts.items())
        ],
        "mean": mean,
        "std": std,
        "fingerprint": str(statistics.fingerprint) if has_uniform_shape else None,
        "bytes": _measure_disk_usage(path),
    }


def _to_hwc_shape(chw_shape: tuple[int, ...]) -> list[int]:
    return [*chw_shape[1:], chw_shape[0]]
