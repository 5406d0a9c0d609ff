"""Runs the stages of a conversion: class mapping, preprocessing, splitting and writing."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from datatools.conversion import append, preprocessing
from datatools.conversion.assembler import BatchAssembler
from datatools.conversion.options import ConversionOptions
from datatools.conversion.relabel import Relabeler
from datatools.conversion.split import rearrange_records
from datatools.conversion.stratification import parse_split_fractions
from datatools.core.error_policy import ErrorPolicy
from datatools.core.group_names import describe_shared_groups, find_shared_groups
from datatools.core.manifest import Manifest
from datatools.core.records import Batch, Source, Split
from datatools.core.targets import TargetSpec
from datatools.errors import DataError
from datatools.sources.base import SourceIndex
from datatools.sources.labels.class_files import read_class_file
from datatools.sources.labels.target_map import TargetMap, build_target_map
from datatools.storage import group_cache, transaction
from datatools.storage.dataset import Dataset
from datatools.storage.preprocessor import Preprocessor
from datatools.storage.writer import write_dataset_in_transaction
from datatools.utils.formatting import format_truncated_list
from datatools.utils.log import get_logger
from datatools.utils.process_pool import ProcessPool

logger = get_logger(__name__)

_MAX_LISTED_CLASSES = 8


def build_dataset(
    source_index: SourceIndex,
    name: str,
    output_directory: Path,
    options: ConversionOptions,
    error_policy: ErrorPolicy,
    model_preprocessor: Preprocessor | None = None,
    model_target: TargetSpec | None = None,
) -> Dataset:
    """Convert an indexed source and store it atomically.

    Args:
        source_index: The source.
        name: The name of the data set.
        output_directory: The directory of the data set.
        options: The options of the conversion.
        error_policy: Receives each invalid item.
        model_preprocessor: A model's preprocessing, which replaces the one of `options`.
        model_target: A model's target, whose type and names the labels must have.

    Returns:
        The stored data set.

    Raises:
        DataError: An item is invalid, or the options do not apply to the source or the output.
    """
    splits = source_index.splits
    fractions = _get_split_fractions(source_index, options)
    _validate_group_columns(source_index, options)
    class_file = None
    input_paths = {path for index in splits.values() for path in index.input_paths}
    if options.classes is not None:
        class_file = read_class_file(Path(options.classes).expanduser())
        input_paths.add(str(class_file.path))
    with (
        transaction.begin_transaction(output_directory) as staging_directory,
        ProcessPool() as pool,
    ):
        base = append.open_base_dataset(output_directory, options) if options.append else None
        base_manifest = base.manifest if base else None
        formats = options.storage_formats
        if model_preprocessor:
            preprocessor = model_preprocessor
            split_preprocessors = dict.fromkeys(splits, model_preprocessor)
        else:
            preprocessor, split_preprocessors = preprocessing.plan_preprocessing(
                source_index, options, base_manifest
            )
        assembler = BatchAssembler(
            splits,
            preprocessor,
            split_preprocessors,
            pool,
            error_policy,
            strict=not model_preprocessor,
            spool_directory=staging_directory,
        )
        if base:
            formats = list(dict.fromkeys([*base.manifest.stored_as, *formats]))
            assembler.reference_batch = append.read_reference_batch(base)
            assembler.reference_location = f"each record in {output_directory}"
        preprocessing.validate_channel_orders(source_index, preprocessor, formats)
        base_target = base.manifest.target if base else model_target
        target_map = build_target_map(splits, options.target_type, class_file, base_target)
        relabeler = None
        if options.relabel is not None:
            relabeler = Relabeler(Path(options.relabel).expanduser(), source_index, target_map.spec)
        source = _build_record_source(source_index, name, target_map, assembler, input_paths)
        if base:
            source = append.merge_base_metadata(source, base.manifest)
        scratch_directory = transaction.get_scratch_path(staging_directory)
        if fractions or options.shuffle or base:
            source = rearrange_records(
                source,
                scratch_directory,
                fractions=fractions,
                shuffle=options.shuffle,
                seed=options.seed or 0,
                base_dataset=base,
            )
        elif not options.skip_bad:
            source = _inherit_label_history(source, source_index)
        if relabeler:  # after `--split`, so that the corrections move no record to another split
            group_cache.discard_pending_group_ids(scratch_directory)
            source = relabeler.relabel_source(source)
        manifest = write_dataset_in_transaction(
            source, staging_directory, formats, force=options.force, extend=bool(base)
        )
    if relabeler:
        relabeler.log_summary()
    _warn_of_empty_classes(manifest)
    if not base and (shared_groups := find_shared_groups(assembler.group_names)):
        logger.warning(
            f"warning: the source's own splits share {describe_shared_groups(shared_groups)}. They "
            "are stored as the source gives them, so their scores will be too high. To avoid "
            "that, convert the images as one split with --split."
        )
    return Dataset(output_directory, manifest)


def _build_record_source(
    source_index: SourceIndex,
    name: str,
    target_map: TargetMap,
    assembler: BatchAssembler,
    input_paths: Iterable[str],
) -> Source:
    """Build the lazy batches of each split. Only the first image is read now, for its shape."""
    splits = source_index.splits
    batches: dict[str, Iterable[Batch]] = {
        split: assembler.iterate_batches(split, target_map) for split in splits
    }
    first_split, remaining_batches = next(iter(batches.items()))
    first_batches = list(itertools.islice(remaining_batches, 1))
    if assembler.reference_batch is None:
        raise DataError(f"{splits[first_split].path} has no images that can be read")
    batches[first_split] = itertools.chain(first_batches, remaining_batches)
    channel_count, height, width = assembler.reference_batch.shape[1:]
    return Source(
        name=name,
        shape=(height, width, channel_count),
        channels=assembler.preprocessor.channels,
        classes=target_map.spec.class_names,
        target=target_map.spec,
        group_column=splits[first_split].group_column,
        splits={split: Split(batches[split], index.item_count) for split, index in splits.items()},
        origin=source_index.origin,
        verified=source_index.is_verified,
        get_preprocessor=lambda: assembler.preprocessor,
        encoded=assembler.preprocessor.encoded,
        error_policy=assembler.error_policy,
        input_paths=frozenset(input_paths),
    )


def _inherit_label_history(source: Source, source_index: SourceIndex) -> Source:
    """Retain the history of a data set whose training records are copied in their order."""
    index = source_index.splits.get("train")
    if index and (manifest := index.manifest) and manifest.label_history:
        is_same_split = manifest.splits["train"].count == index.item_count
        if is_same_split and manifest.classes == source.classes[: len(manifest.classes)]:
            return replace(source, label_history=manifest.label_history)
    return source


def _validate_group_columns(source_index: SourceIndex, options: ConversionOptions) -> None:
    indexes = source_index.splits.values()
    if options.group_column is not None or any(index.group_column for index in indexes):
        for index in indexes:
            if not index.group_column:
                raise DataError(
                    f"{index.path} has no groups. --group-column needs a table for each split."
                )


def _get_split_fractions(source_index: SourceIndex, options: ConversionOptions) -> dict[str, float]:
    if options.split is None:
        return {}
    fractions = parse_split_fractions(options.split)
    if "train" not in source_index.splits:
        raise DataError("--split takes records from the training split, and this source has none")
    if existing := [split for split in fractions if split in source_index.splits]:
        raise DataError(f"the source has a {existing[0]} split already; leave it out of --split")
    return fractions


def _warn_of_empty_classes(manifest: Manifest) -> None:
    for split, summary in manifest.splits.items():
        counts = zip(manifest.classes, summary.class_counts, strict=True)
        if empty_classes := [f'"{name}"' for name, count in counts if not count]:
            names = format_truncated_list(empty_classes, _MAX_LISTED_CLASSES)
            noun = "class" if manifest.target.is_class else "tag"
            logger.warning(f"warning: the {split} split has no images of the {noun} {names}")
