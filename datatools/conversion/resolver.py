"""Resolves the value of `--data` to a data set, converting the source if necessary."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from datatools.conversion.api import convert
from datatools.conversion.in_place import open_lmdbs_in_place
from datatools.conversion.options import ConversionOptions
from datatools.conversion.pipeline import build_dataset
from datatools.core.error_policy import ErrorPolicy
from datatools.core.manifest import MANIFEST_FILENAME
from datatools.core.targets import TargetSpec
from datatools.download.catalog import CATALOG, CatalogEntry, find_entry
from datatools.errors import ContentError, DataError, OptionRequiredError
from datatools.images.file_io import locate_file
from datatools.sources import specs
from datatools.sources.arrays.in_memory import index_array_source
from datatools.sources.base import ReaderContext, SourceIndex
from datatools.sources.discovery import index_source, source_exists
from datatools.storage.dataset import Dataset, open_dataset
from datatools.storage.preprocessor import Preprocessor, read_input_size
from datatools.storage.transaction import recover_transaction
from datatools.utils.environment import get_data_root
from datatools.utils.filesystem import is_file, path_exists
from datatools.utils.log import get_logger

logger = get_logger(__name__)


def resolve_dataset(
    data: specs.SourceSpec | specs.ArraySource,
    *,
    preprocessor: Preprocessor | None = None,
    target: TargetSpec | None = None,
    image_size: int | None = None,
) -> Dataset:
    """Open a data set or any source for reading.

    A catalog name always means the catalog's set, which is fetched and converted if it is missing.
    LMDBs are read in place. Image files and arrays are converted into `DATATOOLS_ROOT`, once.

    Args:
        data: A catalog name, a data set's directory or its name in `DATATOOLS_ROOT`, or a source.
        preprocessor: For image files, a model's preprocessing to use instead of the default.
        target: For image files, a model's target, as which their labels are read.
        image_size: Without `preprocessor`, images are resized and center-cropped to this side,
            unless they all have one size that is no larger. Data sets and LMDBs ignore it.

    Returns:
        The data set.

    Raises:
        DataError: `data` is missing or invalid, or needs an option of `datatools convert`.
    """
    if isinstance(data, str) and (entry := find_entry(data)):
        return _resolve_catalog_entry(entry)
    paths = {} if specs.is_array_source(data) else specs.parse_source_spec(data)
    if path := paths.get(None):
        path = path if source_exists(path) else get_data_root() / path
        if not source_exists(path):
            raise DataError(f'"{data}" is neither a directory nor one of {", ".join(CATALOG)}')
        recover_transaction(path)
        if is_file(path / MANIFEST_FILENAME):
            return open_dataset(path)
        paths = {None: path}
    name = specs.derive_dataset_name(paths) if paths else specs.ARRAY_DATASET_NAME
    try:
        context = ReaderContext(get_data_root() / name, ErrorPolicy())
        if target:
            context = replace(context, target_type=target.type, target_names=target.names)
        if specs.is_array_source(data):
            source_index = index_array_source(data, context)
        else:
            source_index = index_source(paths, context)
        if all(index.is_lmdb for index in source_index.splits.values()):
            return open_lmdbs_in_place(source_index, name, specs.format_absolute_spec(paths))
        return _convert_with_cache(source_index, name, preprocessor, target, image_size)
    except OptionRequiredError as error:
        raise DataError(
            f"{error}\nThat option belongs to `datatools convert`: run it first, and give the "
            "directory that it prints as the data."
        ) from None


def _resolve_catalog_entry(entry: CatalogEntry) -> Dataset:
    directory = get_data_root() / entry.name
    recover_transaction(directory)
    if path_exists(directory / MANIFEST_FILENAME):
        dataset = open_dataset(directory)
        if dataset.manifest.source != entry.name:
            raise DataError(
                f"{directory} was made from {dataset.manifest.source}, not from {entry.name}. "
                f"To use it anyway, give its path: {directory.absolute()}"
            )
        if not dataset.manifest.verified:
            logger.info(f"{directory} was converted from files that no published checksum covers")
        if "lmdb" in dataset.manifest.stored_as or not dataset.manifest.verified:
            return dataset
    logger.info(f"converting {entry.name} into {directory}")
    return convert(entry.name)


def _convert_with_cache(
    source_index: SourceIndex,
    name: str,
    preprocessor: Preprocessor | None,
    target: TargetSpec | None,
    image_size: int | None,
) -> Dataset:
    """Convert into a directory named by a digest, so that an earlier run's data never changes."""
    digest = _hash_source_state(source_index, preprocessor)
    options = ConversionOptions(target_type=target.type if target else None)
    if vector_target := None if target is None or target.is_class else target:
        digest.update(repr((vector_target.type, vector_target.names)).encode())
    if image_size and not preprocessor and not _has_one_small_size(source_index, image_size):
        options = replace(options, resize=(image_size, image_size))
        digest.update(f"resize {image_size}".encode())
    format_1_directory = get_data_root() / f"{name}-{digest.hexdigest()[:12]}"
    digest.update(b"format 2")
    directory = get_data_root() / f"{name}-{digest.hexdigest()[:12]}"
    if not (dataset := _open_cached_dataset(directory, source_index.origin)):
        logger.info(f"converting {source_index.origin} into {directory}")
        dataset = build_dataset(
            source_index, name, directory, options, ErrorPolicy(), preprocessor, vector_target
        )
    # Format 1 ignored color profiles and bit depths. Where that changed no record, its directory
    # stays in use, so that repeating the command of one of its runs finds the same run.
    format_1_dataset = _open_cached_dataset(format_1_directory, source_index.origin)
    if format_1_dataset and not format_1_dataset.manifest.find_difference(dataset.manifest):
        return format_1_dataset
    return dataset


def _has_one_small_size(source_index: SourceIndex, max_side: int) -> bool:
    """Whether all images have one size within `max_side`. Only their headers are parsed."""
    sizes = set()
    for index in source_index.splits.values():
        for item in (index.load_items or iter)(index.iterate_items()):
            with suppress(ContentError):  # the conversion reports it, with its location
                sizes.add(size := read_input_size(item.content))
                if len(sizes) > 1 or max(size) > max_side:
                    return False
    return True


def _hash_source_state(
    source_index: SourceIndex, preprocessor: Preprocessor | None
) -> hashlib._Hash:
    """Hash the classes, the labels, and each file's size and modification time."""
    digest = hashlib.sha256()
    for split, index in source_index.splits.items():
        labels = sorted(index.label_counts)
        digest.update(repr((source_index.origin, split, index.classes, labels)).encode())
        if index.content_key:
            digest.update(index.content_key.encode())
            continue
        for item in index.iterate_items():
            state: object = item.content
            if isinstance(item.content, str):
                with suppress(OSError):
                    status = Path(locate_file(item.content) or item.content).stat()
                    state = status.st_size, status.st_mtime_ns
            digest.update(repr((item.name, item.label, state)).encode())
    if preprocessor:
        # The prefix is part of the names of existing cache directories.
        arguments = repr(preprocessor).removeprefix(Preprocessor.__name__)
        digest.update(f"Preparation{arguments}".encode())
    return digest


def _open_cached_dataset(directory: Path, expected_origin: str) -> Dataset | None:
    recover_transaction(directory)
    if not is_file(directory / MANIFEST_FILENAME):
        return None
    dataset = open_dataset(directory)
    return dataset if dataset.manifest.source == expected_origin else None
