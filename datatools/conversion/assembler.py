"""Converts the items of a source to batches of records that all have one shape."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.conversion.reordering import PreprocessedItems, restore_source_order
from datatools.core import keys
from datatools.core.annotations import Annotations
from datatools.core.error_policy import ErrorPolicy
from datatools.core.records import Batch
from datatools.core.targets import format_label_for_message
from datatools.errors import DataError, OptionRequiredError
from datatools.formats import datum
from datatools.sources.base import SourceItem, SplitIndex
from datatools.sources.jobs import compute_job_size
from datatools.sources.labels.parsing import MISSING_VALUE, InvalidLabel
from datatools.sources.labels.target_map import TargetMap
from datatools.storage.preprocessor import PreprocessedBatch, Preprocessor, measure_max_bit_depth
from datatools.utils.formatting import format_chw_as_hwc, format_dimensions
from datatools.utils.log import get_logger
from datatools.utils.process_pool import ProcessPool
from datatools.utils.progress import Progress

logger = get_logger(__name__)


@dataclass
class BatchAssembler:
    """Preprocesses the items of each split in worker processes and encodes them as records.

    Attributes:
        splits: The index of each split.
        preprocessor: All steps from an original image to a record, for the manifest.
        split_preprocessors: The steps that the items of each split still need.
        pool: The worker processes.
        error_policy: Receives each item with an invalid label or image.
        strict: As in `DepthScaling`. False reads files as inference does.
        reference_batch: An empty (0, C, H, W) array with the shape and dtype that all records must
            have. If it is None, the first image sets it.
        reference_location: What set `reference_batch`, for messages.
        group_names: The groups of each split's records so far.
        spool_directory: Where the records of a sequential archive wait to be reordered.
    """

    splits: Mapping[str, SplitIndex]
    preprocessor: Preprocessor
    split_preprocessors: dict[str, Preprocessor]
    pool: ProcessPool
    error_policy: ErrorPolicy
    strict: bool = True
    reference_batch: NDArray[Any] | None = None
    reference_location: str = ""
    group_names: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    spool_directory: Path | None = None

    def iterate_batches(self, split: str, target_map: TargetMap) -> Iterator[Batch]:
        """Convert one split.

        Args:
            split: The name of the split.
            target_map: The target of each of its labels.

        Returns:
            A lazy iterator over its records, in source order.

        Raises:
            DataError: A label is invalid. An invalid image raises when the iterator reaches it.
        """
        index, label_map = self.splits[split], target_map.label_maps[split]
        items: Iterable[SourceItem] = index.iterate_items()
        if any(isinstance(label, InvalidLabel) for label in label_map.values()):
            for item in items:
                if isinstance(label := label_map[item.label], InvalidLabel):
                    text = format_label_for_message(item.label)
                    self.error_policy.handle_error(
                        f'{item.location}: its label "{text}" {label.reason}'
                    )
            items = (
                item
                for item in index.iterate_items()
                if not isinstance(label_map[item.label], InvalidLabel)
            )
        elif index.iterate_batches and self._can_copy_records(split, target_map):
            return self._copy_batches(split, index.iterate_batches(), target_map)
        if index.group_column:
            items = filter(self._validate_group, items)
        return self._convert_items(split, iter(items), target_map)

    def _validate_group(self, item: SourceItem) -> bool:
        """Return whether an item has a group, and pass it to the error policy if not."""
        if (name := item.group.strip()) and not MISSING_VALUE.fullmatch(name):
            return True
        self.error_policy.handle_error(f"{item.location} has no value in the group column")
        return False

    def _build_labels(
        self, split: str, items: list[SourceItem], target_map: TargetMap
    ) -> tuple[NDArray[np.int32], Annotations]:
        label_map, targets, groups = target_map.label_maps[split], None, None
        labels = np.array([label_map[item.label] for item in items], np.int32)
        if not target_map.spec.is_class:
            targets, labels = target_map.build_targets(labels.tolist()), np.zeros_like(labels)
        if self.splits[split].group_column:
            groups = np.array([" ".join(item.group.split()) for item in items], object)
            self.group_names[split].update(groups)
        return labels, Annotations(targets, groups)

    def _can_copy_records(self, split: str, target_map: TargetMap) -> bool:
        if target_map.spec.is_class:
            label_map = target_map.label_maps[split]
            has_same_labels = all(text == str(label) for text, label in label_map.items())
        else:  # a data set with such targets has the label 0 in every record
            has_same_labels = self.splits[split].target_type is not None
        preprocessor = self.split_preprocessors[split]
        has_same_pixels = preprocessor.channels == self.splits[split].channels and not (
            preprocessor.size or preprocessor.encoded
        )
        return has_same_labels and has_same_pixels and not self.error_policy.skip_errors

    def _copy_batches(
        self, split: str, batches: Iterable[Batch], target_map: TargetMap
    ) -> Iterator[Batch]:
        index = self.splits[split]
        items = iter(index.iterate_items()) if index.target_type or index.group_column else None
        for batch in batches:
            location = keys.format_record_location(index.path, batch.keys[0])
            self._validate_batch_shape(location, batch.pixels)
            if items is None:
                yield batch
            else:
                batch_items = list(itertools.islice(items, len(batch.keys)))
                _, annotations = self._build_labels(split, batch_items, target_map)
                yield replace(batch, annotations=annotations)

    def _preprocess_in_source_order(
        self, split: str, items: Iterator[SourceItem]
    ) -> Iterator[PreprocessedItems]:
        if not (load_items := self.splits[split].load_items):
            return self._preprocess_items(split, items)
        ordered_items = list(items)
        results = self._preprocess_items(split, iter(load_items(ordered_items)))
        return restore_source_order(results, ordered_items, self.spool_directory)

    def _preprocess_items(
        self, split: str, items: Iterator[SourceItem]
    ) -> Iterator[PreprocessedItems]:
        """Yield the valid items of each job, with their pixels."""
        for job_items, result in self._run_preprocessing_jobs(split, items):
            if result.needs_bit_depth:
                self._measure_bit_depth()
                result = self._build_job(split, job_items)()
            for index, error in result.errors.items():
                self.error_policy.handle_error(error.format_message(job_items[index].location))
            if result.shape_mismatch:
                index, shape, dtype = result.shape_mismatch
                self._validate_image_shape(job_items[index].location, shape, dtype)
            if result.errors:
                job_items = [item for n, item in enumerate(job_items) if n not in result.errors]
            if not job_items:
                continue
            self._validate_batch_shape(job_items[0].location, result.pixels)
            yield job_items, result

    def _convert_items(
        self, split: str, items: Iterator[SourceItem], target_map: TargetMap
    ) -> Iterator[Batch]:
        record_count, is_from_files = 0, not self.splits[split].holds_records
        for job_items, result in self._preprocess_in_source_order(split, items):
            labels, annotations = self._build_labels(split, job_items, target_map)
            if self.preprocessor.encoded:
                values = datum.encode_files(result.files, labels)
            else:
                values = datum.encode_batch(result.pixels, labels, from_files=is_from_files)
            record_keys = [item.name for item in job_items]
            if is_from_files:
                record_keys = list(map(keys.build_key, itertools.count(record_count), record_keys))
            record_count += len(job_items)
            yield Batch(record_keys, values, result.pixels, labels, annotations)

    def _run_preprocessing_jobs(
        self, split: str, items: Iterator[SourceItem]
    ) -> Iterator[tuple[list[SourceItem], PreprocessedBatch]]:
        index = self.splits[split]
        # The job size depends on the record size, so items run one by one until that is known.
        while self.reference_batch is None:
            if not (item := next(items, None)):
                return
            yield [item], self._build_job(split, [item])()
        record_bytes = self.reference_batch.itemsize * math.prod(self.reference_batch.shape[1:])
        job_size = compute_job_size(record_bytes, index.item_bytes)
        chunks = map(list, itertools.batched(items, job_size, strict=False))
        jobs = ((chunk, self._build_job(split, chunk)) for chunk in chunks)
        yield from self.pool.map(call, jobs, math.ceil(index.item_count / job_size))

    def _build_job(self, split: str, items: list[SourceItem]) -> partial[PreprocessedBatch]:
        return partial(
            self.split_preprocessors[split].preprocess_batch,
            [item.content for item in items],
            self.splits[split].channels,
            self.reference_batch,
            strict=self.strict,
        )

    def _measure_bit_depth(self) -> None:
        """Set `bit_depth` from the largest sample of all splits. 8-bit files never need this."""
        if self.preprocessor.bit_depth:  # the job was queued before the measurement
            return
        bit_depth = 8
        for split, index in self.splits.items():
            if index.iterate_batches:
                continue
            job_size = compute_job_size(0, index.item_bytes)
            items = (index.load_items or iter)(index.iterate_items())
            chunks = itertools.batched(items, job_size, strict=False)
            jobs = ((len(chunk), [item.content for item in chunk]) for chunk in chunks)
            job_count = math.ceil(index.item_count / job_size)
            results = self.pool.map(measure_max_bit_depth, jobs, job_count)
            description = f"measuring the bit depth of {split}"
            with Progress(description, index.item_count, " files") as progress:
                for item_count, job_bit_depth in results:
                    bit_depth = max(bit_depth, job_bit_depth)
                    progress.advance(item_count)
        logger.info(f"the 16-bit files use {bit_depth} bits, so {2**bit_depth - 1:,} becomes 255")
        self.preprocessor = replace(self.preprocessor, bit_depth=bit_depth)
        self.split_preprocessors = {
            split: replace(preprocessor, bit_depth=bit_depth)
            for split, preprocessor in self.split_preprocessors.items()
        }

    def _validate_batch_shape(self, location: str, pixels: NDArray[Any]) -> None:
        _, channel_count, height, width = pixels.shape
        self._validate_image_shape(location, (height, width, channel_count), pixels.dtype)

    def _validate_image_shape(self, location: str, hwc_shape: tuple[int, ...], dtype: Any) -> None:
        """Compare an image with `reference_batch`, which the first call sets if it is None."""
        height, width, channel_count = hwc_shape
        reference = self.reference_batch
        if reference is None:
            self.reference_batch = np.empty((0, channel_count, height, width), dtype)
            self.reference_location = location
        elif reference.shape[1:] != (channel_count, height, width):
            mismatch = (
                f"{location} is {format_dimensions(hwc_shape)}, but {self.reference_location} is "
                f"{format_chw_as_hwc(reference.shape[1:])}"
            )
            if reference.shape[1] != channel_count:
                raise DataError(f"{mismatch}. Convert them separately.")
            raise OptionRequiredError(f"{mismatch}. Pass --resize HxW to give them one size.")
        elif reference.dtype != dtype:
            raise DataError(
                f"{location} holds {dtype}, but {self.reference_location} holds {reference.dtype}"
            )
