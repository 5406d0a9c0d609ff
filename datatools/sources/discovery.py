"""Indexes a source by passing each of its paths to the matching reader."""

from dataclasses import replace
from pathlib import Path

from datatools.core.splits import SPLITS
from datatools.download.catalog import CATALOG
from datatools.errors import DataError
from datatools.sources import registry
from datatools.sources.archive.mounting import bind_members, find_archive, mount_archive
from datatools.sources.base import (
    ReaderContext,
    SourceIndex,
    SourceReader,
    SplitIndex,
    SplitIndexes,
)
from datatools.sources.specs import SplitPaths, format_absolute_spec
from datatools.sources.unlabelled import remove_unlabelled_items
from datatools.utils.filesystem import path_exists


def index_source(paths: SplitPaths, context: ReaderContext) -> SourceIndex:
    """Index the splits of a source without decoding its images.

    Args:
        paths: The path of each split, or a single path under the key None.
        context: The settings of the conversion.

    Returns:
        The index. A source that defines no splits is the training split.

    Raises:
        DataError: A path is missing or invalid, or an option applies to none of the paths.
    """
    splits: dict[str, SplitIndex] = {}
    supported_options: set[str] = set()
    for requested_split, path in paths.items():
        if not source_exists(path):
            hint = "" if requested_split else f", and is not in the catalog: {', '.join(CATALOG)}"
            raise DataError(f"{path} does not exist{hint}")
        reader = registry.select_reader(path, context)
        supported_options |= reader.supported_options
        path_splits = _list_splits(reader, path, context)
        if requested_split:
            _validate_requested_split(path, requested_split, path_splits)
        splits |= {requested_split or name or "train": index for name, index in path_splits.items()}
    registry.validate_options(context, supported_options)
    splits = remove_unlabelled_items(
        splits, context.error_policy, has_class_file=context.has_class_file
    )
    origin = format_absolute_spec(paths).encode(errors="backslashreplace").decode()
    return SourceIndex({name: splits[name] for name in SPLITS if name in splits}, origin)


def source_exists(path: Path) -> bool:
    """Whether `path` exists, or leads into an archive."""
    return path_exists(path) or find_archive(path) is not None


def _list_splits(reader: SourceReader, path: Path, context: ReaderContext) -> SplitIndexes:
    if not (context.root and find_archive(context.root)):
        return reader.list_splits(path, context)
    with mount_archive(context.root) as (archive, root):
        splits = reader.list_splits(path, replace(context, root=root))
    return {split: bind_members(index, archive) for split, index in splits.items()}


def _validate_requested_split(path: Path, requested_split: str, path_splits: SplitIndexes) -> None:
    if len(path_splits) > 1:
        raise DataError(f"{path} has splits of its own, so give it without {requested_split}=")
    if (actual_split := next(iter(path_splits))) not in (None, "train", requested_split):
        raise DataError(
            f"{path} holds a {actual_split} split, so it cannot be given as {requested_split}="
        )
