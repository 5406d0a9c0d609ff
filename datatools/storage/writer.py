"""Writes any source in any format, with the mean and the fingerprints from the same pass."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from datatools.core.manifest import MEAN_FILENAME, PREPROCESSING_FIELDS, Manifest, SplitSummary
from datatools.core.records import Source
from datatools.core.splits import select_main_split
from datatools.core.statistics import SplitStatistics
from datatools.errors import DataError
from datatools.formats import annotations, binaryproto, registry
from datatools.storage import publishing, transaction
from datatools.utils.progress import Progress


def write_dataset(
    source: Source, output_directory: Path, formats: Sequence[str], *, force: bool = False
) -> Manifest:
    """Store a source atomically. After any failure `output_directory` is unchanged.

    Args:
        source: The records, which are read once.
        output_directory: The data set's directory.
        formats: Keys of `STORAGE_FORMATS`.
        force: Whether to replace a different or damaged data set.

    Returns:
        The stored manifest.

    Raises:
        DataError: A split is empty or invalid, or existing files would be replaced.
    """
    with transaction.begin_transaction(output_directory) as staging_directory:
        return write_dataset_in_transaction(source, staging_directory, formats, force=force)


def write_dataset_in_transaction(
    source: Source,
    staging_directory: Path,
    formats: Sequence[str],
    *,
    force: bool,
    extend: bool = False,
) -> Manifest:
    """Like `write_dataset`, for a caller that has already begun the transaction.

    With `extend`, `source` includes the existing data set, and may replace it without `force`.
    """
    entry_names = registry.list_entry_names(source, formats)
    old_manifest = publishing.read_existing_manifest(
        staging_directory.parent, entry_names, force=force
    )
    publishing.check_source_overlap(source.input_paths, staging_directory.parent, entry_names)
    split_statistics = {
        split: _write_split(source, split, staging_directory, formats) for split in source.splits
    }
    (staging_directory / MEAN_FILENAME).write_bytes(
        binaryproto.encode_mean(
            split_statistics[select_main_split(split_statistics)].compute_mean_image()
        )
    )
    new_manifest = build_manifest(source, split_statistics, formats)
    if old_manifest and old_manifest.find_difference(new_manifest):
        publishing.check_source_overlap(
            source.input_paths,
            staging_directory.parent,
            registry.list_manifest_entries(old_manifest),
        )
    elif old_manifest and extend and old_manifest.stored_as == new_manifest.stored_as:
        return old_manifest
    return publishing.publish_dataset(
        staging_directory, new_manifest, old_manifest, force=force or extend
    )


def build_manifest(
    source: Source, split_statistics: dict[str, SplitStatistics], formats: Sequence[str]
) -> Manifest:
    main_statistics = split_statistics[select_main_split(split_statistics)]
    mean, std = main_statistics.compute_channel_statistics()
    target = source.target
    if target.type == "regression":
        target_mean, target_std = main_statistics.target_moments.compute_mean_and_std()
        target = replace(target, mean=target_mean, std=target_std)
    preprocessor = source.get_preprocessor() if source.get_preprocessor else None
    manifest = Manifest(
        name=source.name,
        shape=source.shape,
        channels=source.channels,
        classes=source.classes,
        splits={
            split: _summarize_split(statistics, source)
            for split, statistics in split_statistics.items()
        },
        mean=mean,
        std=std,
        resize=None,
        fit=None,
        source=source.origin,
        verified=source.verified,
        stored_as=tuple(formats),
        encoded=source.encoded,
        skipped=source.error_policy.skipped_count,
        target=target,
        group_column=source.group_column,
        label_history=source.label_history,
    )
    if preprocessor is None:
        return manifest
    fields = {name: getattr(preprocessor, name) for name in PREPROCESSING_FIELDS}
    fields["fit"] = preprocessor.fit if preprocessor.size else None
    return replace(manifest, resize=preprocessor.size, **fields)


def _write_split(
    source: Source, split: str, staging_directory: Path, formats: Sequence[str]
) -> SplitStatistics:
    statistics = SplitStatistics()
    with ExitStack() as stack:
        writers = [
            stack.enter_context(closing(writer))
            for writer in _create_writers(source, split, staging_directory, formats)
        ]
        progress = stack.enter_context(Progress(split, source.splits[split].count, " records"))
        # Hashing and summing release the GIL, so they run in parallel with the writers.
        executor = stack.enter_context(ThreadPoolExecutor(1))
        pending_update: Future[None] = executor.submit(lambda: None)
        for batch in source.splits[split].batches:
            pending_update.result()
            pending_update = executor.submit(statistics.add_batch, batch)
            for writer in writers:
                writer.write_batch(batch)
            progress.advance(len(batch.keys))
        pending_update.result()
    if not statistics.count:
        raise DataError(f"the {split} split of {source.origin} has no records")
    return statistics


def _create_writers(
    source: Source, split: str, directory: Path, formats: Sequence[str]
) -> Iterator[registry.SplitWriter]:
    for storage_format in formats:
        path = directory / registry.get_entry_name(storage_format, source.name, split)
        yield registry.STORAGE_FORMATS[storage_format].create_writer(path, split, source)
    targets_name, groups_name = registry.get_annotation_names(source.name, split)
    if "lmdb" in formats and not source.target.is_class:
        yield annotations.TargetWriter(directory / targets_name)
    if source.group_column:
        yield annotations.GroupWriter(directory / groups_name)


def _summarize_split(statistics: SplitStatistics, source: Source) -> SplitSummary:
    class_counts = tuple(statistics.label_counts[label] for label in range(len(source.classes)))
    return SplitSummary(statistics.count, str(statistics.fingerprint), class_counts)
