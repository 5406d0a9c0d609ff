"""Checks what a conversion may replace in its output directory, and commits it."""

import filecmp
import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from datatools.core import manifest
from datatools.core.manifest import MANIFEST_FILENAME, Manifest
from datatools.errors import DataError, OptionRequiredError
from datatools.formats import registry
from datatools.formats.lmdb_reader import is_lmdb, open_lmdb
from datatools.storage import group_cache, transaction
from datatools.utils import filesystem
from datatools.utils.log import get_logger

logger = get_logger(__name__)

_FORCE_ADVICE = "Pass --force to replace it, or choose another --out."


def read_existing_manifest(
    output_directory: Path, entry_names: list[str], *, force: bool
) -> Manifest | None:
    """Return the manifest in `output_directory`, or None if there is none.

    Raises:
        OptionRequiredError: Without `force`, the manifest is invalid, or one of `entry_names`
            exists and is not listed in it.
    """
    try:
        old_manifest = (
            manifest.read_manifest(output_directory)
            if (output_directory / MANIFEST_FILENAME).exists()
            else None
        )
    except DataError as error:
        if not force:
            raise OptionRequiredError(f"{error}. {_FORCE_ADVICE}") from None
        return None
    owned_names = registry.list_manifest_entries(old_manifest) if old_manifest else []
    for name in entry_names:
        if name not in owned_names and (output_directory / name).exists() and not force:
            raise OptionRequiredError(
                f"{output_directory / name} exists, and no {MANIFEST_FILENAME} lists it. "
                f"{_FORCE_ADVICE}"
            )
    return old_manifest


def check_source_overlap(
    source_paths: Iterable[str], output_directory: Path, entry_names: Iterable[str]
) -> None:
    """Raise `OptionRequiredError` if replacing `entry_names` would delete a source path."""
    replaced_paths = [
        (output_directory / name).resolve()
        for name in entry_names
        if (output_directory / name).exists()
    ]
    for path in (Path(path).resolve() for path in source_paths) if replaced_paths else ():
        if entry := next((entry for entry in replaced_paths if path.is_relative_to(entry)), None):
            raise OptionRequiredError(
                f"this would replace {entry}, which the source needs. Choose another --out."
            )


def publish_dataset(
    staging_directory: Path, new_manifest: Manifest, old_manifest: Manifest | None, *, force: bool
) -> Manifest:
    """Commit the staged data set, or those of its entries that the output directory lacks.

    Args:
        staging_directory: From `begin_transaction`, with the entries written.
        new_manifest: The staged data set's manifest.
        old_manifest: The output directory's manifest, if it has one.
        force: Whether to replace a different or damaged data set.

    Returns:
        The manifest that the output directory now has.

    Raises:
        OptionRequiredError: Without `force`, the existing data set is different or damaged.
    """
    output_directory = staging_directory.parent
    staged_names = registry.list_manifest_entries(new_manifest)
    obsolete_names: set[str] = set()
    staged_cache = group_cache.stage_group_cache(staging_directory, new_manifest)
    if old_manifest and (difference := old_manifest.find_difference(new_manifest)):
        if not force:
            raise OptionRequiredError(
                f"{output_directory} holds a data set that differs in its {difference}. "
                f"{_FORCE_ADVICE}"
            )
        obsolete_names = set(registry.list_manifest_entries(old_manifest)) - set(staged_names)
        filesystem.remove_path(output_directory / group_cache.FILE_NAME)
    elif old_manifest:
        stored_as = tuple(dict.fromkeys(old_manifest.stored_as + new_manifest.stored_as))
        new_manifest = replace(
            new_manifest if force else old_manifest,
            stored_as=stored_as,
            verified=old_manifest.verified or new_manifest.verified,
        )
        existing_names = [
            name for name in staged_names if (output_directory / name).exists() and not force
        ]
        for name in existing_names:
            if not _has_same_content(staging_directory / name, output_directory / name):
                raise OptionRequiredError(
                    f"{output_directory / name} is damaged or has been changed. {_FORCE_ADVICE}"
                )
            filesystem.remove_path(staging_directory / name)
        if existing_names == staged_names and new_manifest == old_manifest:
            if staged_cache:
                staged_cache.replace(output_directory / staged_cache.name)
            logger.info(f"{output_directory} already holds this data set")
            return old_manifest
    (staging_directory / MANIFEST_FILENAME).write_bytes(new_manifest.to_bytes())
    transaction.commit_transaction(staging_directory, obsolete_names)
    return new_manifest


def _has_same_content(staged_path: Path, existing_path: Path) -> bool:
    try:
        if is_lmdb(staged_path):
            pairs = itertools.zip_longest(
                open_lmdb(staged_path, just_written=True).items(), open_lmdb(existing_path).items()
            )
            return all(left == right for left, right in pairs)
        if staged_path.is_dir():
            return all(
                _has_same_content(path, existing_path / path.name) for path in staged_path.iterdir()
            )
        return filecmp.cmp(staged_path, existing_path, shallow=False)
    except DataError, OSError:
        return False
