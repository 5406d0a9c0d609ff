"""`verify`: reads every record, and compares the results with the manifest."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from datatools.core import keys
from datatools.core.annotations import Annotations
from datatools.core.manifest import MANIFEST_FILENAME, MEAN_FILENAME
from datatools.core.records import Batch, to_nhwc_rgb
from datatools.core.splits import select_main_split
from datatools.core.statistics import SplitStatistics
from datatools.errors import DataError
from datatools.formats import binaryproto, registry
from datatools.formats.annotations import attach_annotations, read_annotations
from datatools.formats.lmdb_reader import open_lmdb
from datatools.formats.lmdb_scanner import scan_lmdb
from datatools.inspection.format_digests import FORMAT_DIGESTERS, ContentDigest
from datatools.inspection.target import InspectionTarget, resolve_target
from datatools.storage.dataset import Dataset
from datatools.utils.environment import StrPath
from datatools.utils.formatting import format_chw_as_hwc

# Further invalid records of an LMDB are only counted.
_MAX_REPORTED_RECORDS = 20
# Relative to the largest value. It allows for float32 rounding and a different summation order.
_RELATIVE_TOLERANCE = 1e-5
_ABSOLUTE_TOLERANCE = 1e-6  # the manifest rounds to six decimals


@dataclass(frozen=True)
class VerificationResult:
    """The record count of each split, and a message for each problem."""

    records: dict[str, int]
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "records": self.records, "problems": list(self.problems)}


def verify(path: StrPath) -> VerificationResult:
    """Check every record of a data set or an LMDB, and a data set's manifest and mean file.

    Args:
        path: A data set, an LMDB or a directory of LMDBs.

    Returns:
        The record counts and problems. Damaged data is reported here, not raised.

    Raises:
        DataError: `path` does not exist, or has no LMDB.
    """
    target = resolve_target(path)
    record_counts: dict[str, int] = {}
    problems: list[str] = []
    for split, lmdb_path in target.find_lmdb_paths().items():
        checker = _LmdbChecker(target, lmdb_path)
        with _collect_errors(problems):
            problems += checker.scan_records()
            if target.dataset:
                _compare_with_manifest(target.dataset, split, checker, problems)
        record_counts[split] = checker.count
    return VerificationResult(record_counts, tuple(dict.fromkeys(problems)))


@contextmanager
def _collect_errors(problems: list[str]) -> Iterator[None]:
    """Append a read error to `problems` instead of raising it, so that other checks still run."""
    try:
        yield
    except DataError as error:
        problems.append(str(error))
    except FileNotFoundError as error:
        problems.append(f"{error.filename} is missing")


class _LmdbChecker:
    """Scans one LMDB, reporting its invalid records and accumulating its statistics."""

    def __init__(self, target: InspectionTarget, path: Path) -> None:
        self.path, self.statistics, self.content_digest = path, SplitStatistics(), ContentDigest()
        self.count = self.invalid_count = 0
        self._manifest = target.dataset.manifest if target.dataset else None
        stored_as = self._manifest.stored_as if self._manifest and target.is_dataset else ()
        self.other_formats = [
            storage_format for storage_format in stored_as if storage_format in FORMAT_DIGESTERS
        ]
        self._problems: list[str] = []

    def scan_records(self) -> list[str]:
        self.count, first_batch = open_lmdb(self.path).count, None
        annotations = Annotations()
        try:
            annotations = read_annotations(self.path)
        except DataError as error:
            self._report_invalid_record(str(error))
        batches = scan_lmdb(self.path, self._report_invalid_record)
        for batch in attach_annotations(batches, annotations):
            if problem := self._describe_mismatch(batch, first_batch or batch):
                for key in batch.keys:
                    self._report_invalid_record(
                        f"{keys.format_record_location(self.path, key)} {problem}"
                    )
                continue
            first_batch = first_batch or batch
            self._add_batch(batch)
        if self.invalid_count > _MAX_REPORTED_RECORDS:
            unreported_count = self.invalid_count - _MAX_REPORTED_RECORDS
            self._problems.append(f"{self.path} has {unreported_count:,} more faulty records")
        return self._problems

    def _report_invalid_record(self, problem: str) -> None:
        self.invalid_count += 1
        if self.invalid_count <= _MAX_REPORTED_RECORDS:
            self._problems.append(problem)

    def _describe_mismatch(self, batch: Batch, first_batch: Batch) -> str | None:
        """Describe how the shape or dtype of `batch` differs from the expected, or return None."""
        shape, expected = batch.pixels.shape[1:], first_batch.pixels.shape[1:]
        first_record = f"record {keys.format_key(first_batch.keys[0])}"
        expected_source = f"{first_record} is"
        if self._manifest:
            height, width, channels = self._manifest.shape
            expected, expected_source = (channels, height, width), f"{MANIFEST_FILENAME} says"
        if shape != expected:
            return (
                f"is {format_chw_as_hwc(shape)}, "
                f"but {expected_source} {format_chw_as_hwc(expected)}"
            )
        if batch.pixels.dtype != first_batch.pixels.dtype:
            return (
                f"holds {batch.pixels.dtype} values, "
                f"but {first_record} holds {first_batch.pixels.dtype}"
            )
        return None

    def _add_batch(self, batch: Batch) -> None:
        # Records with other targets than classes have the label 0.
        class_count = max(1, len(self._manifest.classes)) if self._manifest else np.inf
        valid_range = (
            f"labels run from 0 to {class_count - 1}" if self._manifest else "labels start at 0"
        )
        for index in np.flatnonzero((batch.labels < 0) | (batch.labels >= class_count)):
            problem = f"has the label {batch.labels[index]}, but {valid_range}"
            self._report_invalid_record(
                f"{keys.format_record_location(self.path, batch.keys[index])} {problem}"
            )
        self.statistics.add_batch(batch)
        if self._manifest and self.other_formats:
            images = to_nhwc_rgb(batch.pixels, self._manifest.channels)
            self.content_digest.update(images.tobytes(), batch.targets)


def _compare_with_manifest(
    dataset: Dataset, split: str, checker: _LmdbChecker, problems: list[str]
) -> None:
    manifest, statistics, path = dataset.manifest, checker.statistics, checker.path
    summary = manifest.splits[split]
    if checker.count != summary.count:
        problems.append(
            f"{MANIFEST_FILENAME} counts {summary.count:,} in {path}, which has {checker.count:,}"
        )
    if len(summary.class_counts) != len(manifest.classes):
        problems.append(
            f"{MANIFEST_FILENAME} does not have one {split} count for each of its classes"
        )
    if checker.invalid_count:
        return  # invalid records would make every comparison below fail too
    for label, (name, expected) in enumerate(
        zip(manifest.classes, summary.class_counts, strict=False)
    ):
        if (count := statistics.label_counts[label]) != expected:
            problems.append(
                f"{MANIFEST_FILENAME} counts {expected:,} of {name!r} in {path}, "
                f"which has {count:,}"
            )
    has_annotations = manifest.group_column or not manifest.target.is_class
    annotations = ", or their targets or groups," if has_annotations else ""
    if (fingerprint := str(statistics.fingerprint)) != summary.fingerprint:
        problems.append(
            f"the records in {path}{annotations} have changed, in content or in order: their "
            "fingerprint is "
            f"{fingerprint[:12]}, but {MANIFEST_FILENAME} says {summary.fingerprint[:12]}"
        )
    for storage_format in checker.other_formats:
        format_path = dataset.path / registry.get_entry_name(storage_format, manifest.name, split)
        with _collect_errors(problems):
            digest = FORMAT_DIGESTERS[storage_format](format_path, split)
            for part in digest.list_differences(checker.content_digest):
                problems.append(f"the {split} {part} in {format_path} differ from those in {path}")
    if split == select_main_split(manifest.splits):
        _compare_statistics(dataset, split, statistics, problems)


def _compare_statistics(
    dataset: Dataset, split: str, statistics: SplitStatistics, problems: list[str]
) -> None:
    manifest = dataset.manifest
    mean, std = statistics.compute_channel_statistics()
    comparisons = [("mean", manifest.mean, mean), ("std", manifest.std, std)]
    if manifest.target.type == "regression":
        mean, std = statistics.target_moments.compute_mean_and_std()
        comparisons += [
            ("target mean", manifest.target.mean, mean),
            ("target std", manifest.target.std, std),
        ]
    for field, expected, actual in comparisons:
        if len(expected) != len(actual) or not np.allclose(
            expected, actual, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE
        ):
            problems.append(
                f"the {field} of the {split} split is {list(actual)}, "
                f"but {MANIFEST_FILENAME} says {list(expected)}"
            )
    path, actual_mean = dataset.path / MEAN_FILENAME, statistics.compute_mean_image()
    stored_mean = binaryproto.read_mean(path)
    if stored_mean.shape != actual_mean.shape:
        shapes = format_chw_as_hwc(stored_mean.shape), format_chw_as_hwc(actual_mean.shape)
        problems.append(f"{path} is {shapes[0]}, but the images are {shapes[1]}")
        return
    error = np.abs(stored_mean - actual_mean).max()
    if not error <= _RELATIVE_TOLERANCE * np.abs(actual_mean).max():  # also true for NaN
        problems.append(f"{path} differs from the mean of the {split} split by up to {error:.4g}")
