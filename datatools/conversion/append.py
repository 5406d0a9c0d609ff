"""`--append`: opens the base data set and checks that new records are compatible with it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from datatools.conversion.options import ConversionOptions
from datatools.core.manifest import MANIFEST_FILENAME, Manifest, read_manifest
from datatools.core.records import Source
from datatools.errors import DataError, OptionRequiredError
from datatools.formats.lmdb_reader import open_lmdb
from datatools.sources.base import ReaderContext
from datatools.storage.dataset import Dataset
from datatools.utils.filesystem import is_file
from datatools.utils.formatting import format_truncated_list
from datatools.utils.log import get_logger

logger = get_logger(__name__)

_MAX_LISTED_TAGS = 8


def inherit_target_settings(context: ReaderContext) -> ReaderContext:
    """Default the target type and the group column to those of the data set that is appended to."""
    if not is_file(context.output_directory / MANIFEST_FILENAME):
        return context
    manifest = read_manifest(context.output_directory)
    if context.target_type not in (None, manifest.target.type):
        raise DataError(
            f"--target-type {context.target_type} does not agree with the data set in "
            f"{context.output_directory}, whose type is {manifest.target.type}. Leave it out."
        )
    return replace(
        context,
        target_type=manifest.target.type,
        target_names=manifest.target.names,
        group_column=context.group_column or manifest.group_column,
    )


def open_base_dataset(directory: Path, options: ConversionOptions) -> Dataset:
    """Open the data set that is appended to.

    Args:
        directory: The output directory. The caller holds its lock.
        options: The options of the conversion.

    Returns:
        The data set.

    Raises:
        DataError: `directory` has no data set, or an option contradicts its manifest.
    """
    if not is_file(directory / MANIFEST_FILENAME):
        raise OptionRequiredError(
            f"{directory} holds no data set to append to; name one with --out or --name"
        )
    manifest = read_manifest(directory)
    conflicts = {
        "name": options.name not in (None, manifest.name),
        "resize": options.resize and tuple(options.resize) != manifest.shape[:2],
        "fit": options.fit and options.fit != (manifest.fit or (options.resize and options.fit)),
        "bit-depth": options.bit_depth and manifest.bit_depth not in (None, options.bit_depth),
        "gray": options.gray and manifest.channels != "gray",
        "encoded": options.encoded and not manifest.encoded,
    }
    if flag := next((flag for flag, has_conflict in conflicts.items() if has_conflict), None):
        raise DataError(
            f"--{flag} does not agree with the data set in {directory}. Leave it out: appended "
            "records get the format of the existing ones."
        )
    return Dataset(directory, manifest)


def read_reference_batch(base_dataset: Dataset) -> NDArray[Any]:
    """Return an empty (0, C, H, W) array with the shape and dtype of the data set's records."""
    lmdb_path = base_dataset.get_lmdb_path(next(iter(base_dataset.manifest.splits)))
    return open_lmdb(lmdb_path).read_first_record().pixels[None][:0].copy()


def merge_base_metadata(source: Source, base_manifest: Manifest) -> Source:
    """Combine the name, origin and skipped count of a source with those of the base data set.

    Args:
        source: The new records.
        base_manifest: The manifest of the data set that they are appended to.

    Returns:
        `source` with the metadata of the combined data set.

    Raises:
        DataError: The classes of `source` do not start with those of the base data set, or only
            one of them has groups.
    """
    if source.classes[: len(base_manifest.classes)] != base_manifest.classes:
        raise DataError("--classes must start with the data set's own classes, in their order")
    if (
        base_manifest.target.type == "regression"
        and source.target.names != base_manifest.target.names
    ):
        raise DataError("--classes must list the data set's own target names, in their order")
    if base_manifest.group_column and not source.group_column:
        raise DataError(
            f'the data set has groups from the column "{base_manifest.group_column}", and '
            f"{source.origin} has none. Append a table with that column, or pass --group-column."
        )
    if source.group_column and not base_manifest.group_column:
        raise DataError(
            f"{source.origin} has groups, and the data set has none. Convert everything again "
            "with --group-column and --force."
        )
    if not source.target.is_class and (new_tags := source.classes[len(base_manifest.classes) :]):
        names = format_truncated_list([f'"{name}"' for name in new_tags], _MAX_LISTED_TAGS)
        logger.warning(f"warning: the existing records count as not having the new tags {names}")
    source.error_policy.skipped_count += base_manifest.skipped
    return replace(
        source,
        name=base_manifest.name,
        group_column=base_manifest.group_column,
        origin=f"{base_manifest.source} + {source.origin}",
        verified=base_manifest.verified and source.verified,
    )
