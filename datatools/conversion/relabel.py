"""`--relabel`: applies corrections to records that are already in their final splits and order."""

import copy
import itertools
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from datatools.conversion.corrections import DROP, KEEP, RELABEL, Correction, read_corrections
from datatools.core.keys import build_key, extract_filename
from datatools.core.label_history import LabelHistory
from datatools.core.records import Batch, Source
from datatools.core.targets import TargetSpec
from datatools.errors import DataError
from datatools.formats.datum import parse_datum
from datatools.sources.base import SourceIndex
from datatools.utils.formatting import pluralize
from datatools.utils.log import get_logger

logger = get_logger(__name__)

_STALE_ADVICE = (
    "Convert the data that `trainer label-errors` read, run that command again, or delete the row."
)


class Relabeler:
    """Finds the record of each correction, and changes or drops it as its batch is read.

    A path identifies a record wherever `--split` or `--shuffle` moves it. An index is used only if
    there is no path, or if several records of a split have that path.

    Args:
        path: The corrections file.
        source_index: The source, whose file names are read now to report a wrong path early.
        target: The target of the data set.

    Raises:
        DataError: The target is not a class, or a row is invalid or names an unknown path.
    """

    def __init__(self, path: Path, source_index: SourceIndex, target: TargetSpec) -> None:
        if not target.is_class:
            raise DataError(
                f"--relabel needs one class for each image, and not a {target.type} target. "
                "Correct the source's table instead."
            )
        self._path, self._classes = path, target.class_names
        self._source_splits = list(source_index.splits)
        # By split, and then by normalized path or by index.
        self._pending: defaultdict[tuple[str, str | int], list[Correction]] = defaultdict(list)
        self._relabeled_counts: Counter[str] = Counter()
        self._dropped_counts: Counter[str] = Counter()
        corrections = read_corrections(path, self._classes)
        self._has_unchecked_labels = any(
            row.action == RELABEL and row.label is None for row in corrections
        )
        paths = {_normalize_path(row.path) for row in corrections if row.path}
        path_counts = _count_paths(source_index, paths) if paths else Counter()
        for row in corrections:
            self._pending[self._identify_record(row, path_counts)].append(row)

    def relabel_source(self, source: Source) -> Source:
        """Return `source` with corrected batches. Reading them raises for a stale row."""
        history = copy.deepcopy(source.label_history)
        *_, last_split = source.splits
        splits = {
            name: replace(
                split,
                batches=self._relabel_split(
                    name,
                    split.batches,
                    history if name == "train" else LabelHistory(),
                    is_last=name == last_split,
                ),
            )
            for name, split in source.splits.items()
        }
        input_paths = source.input_paths | {str(self._path)}
        return replace(source, splits=splits, label_history=history, input_paths=input_paths)

    def log_summary(self) -> None:
        """Log how many records of each split were changed."""
        parts = [
            f"{verb} {pluralize(counts.total(), 'record')}"
            + (f" ({', '.join(f'{n:,} {split}' for split, n in counts.items())})" if counts else "")
            for verb, counts in (
                ("relabeled", self._relabeled_counts),
                ("dropped", self._dropped_counts),
            )
        ]
        logger.info(f"{self._path}: {' and '.join(parts)}")

    def _get_source_split(self, split: str) -> str:
        """`--split` makes only the splits that the source lacks, from its training split."""
        return split if split in self._source_splits else "train"

    def _identify_record(
        self, row: Correction, path_counts: Counter[tuple[str, str]]
    ) -> tuple[str, str | int]:
        if row.path:
            path = _normalize_path(row.path)
            splits = [self._get_source_split(row.split)] if row.split else self._source_splits
            matches = [split for split in splits for _ in range(path_counts[split, path])]
            if len(matches) == 1:
                return matches[0], path
            if not matches:
                scope = f"the source's {splits[0]} split" if row.split else "the source"
                raise DataError(
                    f'{row.location}: {scope} has no file "{row.path}". A path is relative to the '
                    f"source. {_STALE_ADVICE}"
                )
            if row.split is None or row.index is None:
                raise DataError(
                    f'{row.location}: {len(matches):,} records have the path "{row.path}". Add '
                    "the columns split and index to select one."
                )
        assert row.split is not None
        assert row.index is not None
        return row.split, row.index

    def _relabel_split(
        self, split: str, batches: Iterable[Batch], history: LabelHistory, *, is_last: bool
    ) -> Iterator[Batch]:
        source_split, indices = self._get_source_split(split), itertools.count()
        original_indices = itertools.filterfalse(
            set(history.dropped).__contains__, itertools.count()
        )
        for batch in batches:
            values, labels, kept_positions = list(batch.values), batch.labels.copy(), []
            for position, (key, label) in enumerate(zip(batch.keys, labels.tolist(), strict=True)):
                index, original_index, path = next(indices), next(original_indices), _get_path(key)
                rows = self._pending.pop((split, index), [])
                rows += self._pending.pop((source_split, path), [])
                record_name = path or f"{split} record {index}"
                new_label = self._resolve_label(rows, record_name, path, label) if rows else label
                if new_label is None:
                    history.dropped[original_index] = history.relabeled.pop(original_index, label)
                    self._dropped_counts[split] += 1
                    continue
                kept_positions.append(position)
                if new_label != label:
                    record = parse_datum(values[position])
                    record.label = labels[position] = new_label
                    values[position] = record.SerializeToString()
                    history.relabeled.setdefault(original_index, label)
                    self._relabeled_counts[split] += 1
            if kept_positions:
                yield replace(batch, values=values, labels=labels).select_records(kept_positions)
        if is_last:
            self._require_all_applied()

    def _require_all_applied(self) -> None:
        if self._pending:
            (row_split, record_id), (row, *_) = next(iter(self._pending.items()))
            raise DataError(
                f"{row.location}: the data set has no {row_split} record {record_id}. "
                f"{_STALE_ADVICE}"
            )
        if self._has_unchecked_labels and not self._relabeled_counts:
            raise DataError(
                f"{self._path} changes no label: each record already has the one in its row. "
                'Give the column of the corrected labels the heading "new_label".'
            )

    def _resolve_label(
        self, rows: Sequence[Correction], record_name: str, path: str, label: int
    ) -> int | None:
        """Return the label that all of a record's `rows` give it, or None if they drop it."""
        rows_by_outcome: dict[int | None, Correction] = {}
        for row in rows:
            if row.path and _normalize_path(row.path) != path:
                raise DataError(
                    f'{row.location}: {row.split} record {row.index} is not "{row.path}". '
                    f"{_STALE_ADVICE}"
                )
            if row.label is not None and label not in (row.label, row.new_label):
                raise DataError(
                    f'{row.location}: {record_name} has the label "{self._classes[label]}", and '
                    f'not "{self._classes[row.label]}" as the row says. {_STALE_ADVICE}'
                )
            outcome = {DROP: None, KEEP: label}.get(row.action, row.new_label)
            rows_by_outcome.setdefault(outcome, row)
        if len(rows_by_outcome) > 1:
            first, second, *_ = rows_by_outcome.values()
            raise DataError(
                f"{first.location} and {second.location} disagree about {record_name}. Delete one."
            )
        return next(iter(rows_by_outcome))


def _normalize_path(path: str) -> str:
    """Remove the differences that a spreadsheet or another operating system introduces."""
    text = unicodedata.normalize("NFC", path).replace("\\", "/")
    return " ".join(text.split()).removeprefix("./")


def _get_path(key: bytes) -> str:
    return _normalize_path(extract_filename(key).decode(errors="replace"))


def _count_paths(source_index: SourceIndex, paths: set[str]) -> Counter[tuple[str, str]]:
    """Count the items with each of `paths`, by split and path."""
    return Counter(
        (split, path)
        for split, index in source_index.splits.items()
        for item in index.iterate_items()
        if (path := _get_path(item.name if index.holds_records else build_key(0, item.name)))
        in paths
    )
