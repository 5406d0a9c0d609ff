"""`audit`: duplicates, leaks between splits, conflicting labels, blank images and imbalance."""

import itertools
from collections import Counter
from collections.abc import Set
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datatools.core.annotations import Annotations
from datatools.core.group_names import find_shared_groups
from datatools.core.manifest import Channels
from datatools.duplicates.image_index import ImageIndex
from datatools.errors import DataError
from datatools.formats.annotations import read_annotations
from datatools.formats.lmdb_reader import open_lmdb
from datatools.inspection.audit_page import render_audit_page
from datatools.inspection.findings import AuditRecord, AuditResult, DuplicateGroup
from datatools.inspection.pages import HTML_SUFFIXES
from datatools.inspection.target import InspectionTarget, resolve_target
from datatools.inspection.thumbnails import resolve_pixel_order
from datatools.utils import filesystem
from datatools.utils.environment import StrPath


def audit(path: StrPath, *, html: StrPath | None = None, channels: Channels = None) -> AuditResult:
    """Find duplicates, leaks, conflicting labels, blank images and class imbalance.

    Args:
        path: A data set, an LMDB or a directory of LMDBs.
        html: An `.html` file to which a page with thumbnails is written.
        channels: "rgb" or "bgr", if the files do not record the order. Only `html` needs it.

    Returns:
        The findings.

    Raises:
        DataError: `path` cannot be read, `html` has another suffix, or `html` is given and the
            channel order is unknown.
    """
    html_path = None if html is None else Path(html).expanduser()
    if html_path and html_path.suffix.lower() not in HTML_SUFFIXES:
        raise DataError(f"{html_path} must end in .html")
    target = resolve_target(path)
    target.resolve_channel_order(channels)
    lmdb_paths = target.find_lmdb_paths()
    if html_path:
        for lmdb_path in lmdb_paths.values():  # fail before the slow scan if the order is unknown
            resolve_pixel_order(target, open_lmdb(lmdb_path).read_first_record(), channels)

    annotations = {split: read_annotations(path) for split, path in lmdb_paths.items()}
    result = _collect_findings(target, ImageIndex(lmdb_paths), annotations)
    if html_path:
        filesystem.write_bytes_atomically(html_path, render_audit_page(result, target, channels))
    return result


def _collect_findings(
    target: InspectionTarget, image_index: ImageIndex, annotations: dict[str, Annotations]
) -> AuditResult:
    index_groups = image_index.matches.list_duplicates()
    blank_indices = np.flatnonzero(image_index.is_blank).tolist()
    records = _read_records(
        image_index, annotations, {*blank_indices, *itertools.chain.from_iterable(index_groups)}
    )
    groups = [tuple(records[index] for index in indices) for indices in index_groups]
    label_counts = {
        split: _count_labels(target, image_index.labels[record_slice], annotations[split])
        for split, record_slice in image_index.split_slices.items()
    }
    labels = sorted(set(range(len(target.classes))).union(*label_counts.values()))
    return AuditResult(
        name=target.name,
        target=target.target_spec,
        record_counts={split: s.stop - s.start for split, s in image_index.split_slices.items()},
        shared_groups=find_shared_groups(
            {split: a.groups for split, a in annotations.items() if a.groups is not None}
        ),
        classes={label: target.get_class_name(label) for label in labels},
        counts={
            split: {label: counts[label] for label in labels}
            for split, counts in label_counts.items()
        },
        duplicates=tuple(
            subgroup for group in groups for subgroup in _group_by_split(group) if len(subgroup) > 1
        ),
        leaks=tuple(group for group in groups if group[0].split != group[-1].split),
        conflicts=tuple(
            group
            for group in groups
            if len({(record.label, record.target) for record in group}) > 1
        ),
        blank=tuple(records[index] for index in blank_indices),
    )


def _count_labels(
    target: InspectionTarget, labels: NDArray[np.int32], annotations: Annotations
) -> Counter[int]:
    """Count the records of each class or tag."""
    if annotations.targets is None:
        return Counter(labels.tolist())
    tag_columns = annotations.targets[:, : len(target.classes)]
    return Counter(dict(enumerate(np.count_nonzero(tag_columns, axis=0).tolist())))


def _read_records(
    image_index: ImageIndex, annotations: dict[str, Annotations], record_indices: Set[int]
) -> dict[int, AuditRecord]:
    def get_target(split: str, index: int) -> tuple[float, ...] | None:
        targets = annotations[split].targets
        return None if targets is None else tuple(targets[index].tolist())

    return {
        index: AuditRecord(
            split=split,
            index=index - record_slice.start,
            key=key,
            label=int(image_index.labels[index]),
            digest=bytes(image_index.digests[index]).hex(),
            target=get_target(split, index - record_slice.start),
        )
        for split, record_slice in image_index.split_slices.items()
        for index, key in image_index.read_keys(split, record_indices)
    }


def _group_by_split(group: DuplicateGroup) -> list[DuplicateGroup]:
    return [tuple(records) for _, records in itertools.groupby(group, lambda record: record.split)]
