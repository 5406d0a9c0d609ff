"""`convert`, the public function that stores a source as a data set."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from datatools.conversion.options import ConversionOptions
from datatools.core.error_policy import ErrorPolicy
from datatools.core.manifest import is_safe_name
from datatools.download.catalog import CatalogEntry, find_entry
from datatools.errors import DataError
from datatools.sources.specs import (
    ARRAY_DATASET_NAME,
    ArraySource,
    SourceSpec,
    derive_dataset_name,
    is_array_source,
    parse_source_spec,
)
from datatools.storage.dataset import Dataset
from datatools.storage.writer import write_dataset
from datatools.utils.environment import get_data_root
from datatools.utils.log import get_logger

logger = get_logger(__name__)


def convert(source: SourceSpec | ArraySource, **options: Any) -> Dataset:
    """Store a source as a data set, with its mean image and manifest.

    Example:
        convert("photos", resize=(32, 32), split={"val": 0.1, "test": 0.1})
        convert((images, labels), name="digits")

    Args:
        source: A catalog name; the path of a directory of class directories, a list, a table, an
            archive, a Parquet or array file, an LMDB or a data set; `(images, labels)` arrays; or
            a mapping from `train`, `val` and `test` to such paths or pairs.
        **options: The options of `datatools convert`, as `ConversionOptions` lists them.

    Returns:
        The stored data set.

    Raises:
        DataError: The source or an option is invalid, or the output directory holds another data
            set and `force` is not set.
    """
    parsed_options = ConversionOptions(**options)
    if isinstance(source, str) and (entry := find_entry(source)):
        return _convert_catalog_entry(entry, source, parsed_options)
    return _convert_user_source(source, parsed_options)


def _get_output_directory(dataset_name: str, options: ConversionOptions) -> Path:
    if not is_safe_name(dataset_name):
        raise DataError(f'"{dataset_name}" cannot start a file name; choose another --name')
    return get_data_root() / dataset_name if options.out is None else Path(options.out).expanduser()


def _convert_catalog_entry(
    entry: CatalogEntry, requested_name: str, options: ConversionOptions
) -> Dataset:
    from datatools.sources.catalog.reader import index_catalog_source, open_catalog_source

    options.reject_options(
        (
            "root",
            "classes",
            "channels",
            "skip_bad",
            "label_column",
            "target_type",
            "group_column",
            "bit_depth",
            *("image_column", "axes", "image_shape", "pixel_range"),
        ),
        source_description=f"{entry.name}, a catalog set",
    )
    name = entry.name if options.name is None else options.name
    output_directory = _get_output_directory(name, options)
    local_path = Path(requested_name)
    if options.files_from is None and local_path.exists() and local_path != output_directory:
        logger.info(
            f"{requested_name} means the catalog's set; for your own files, write "
            f".{os.sep}{requested_name}"
        )
    source = replace(open_catalog_source(entry, options.files_from, options.mirror), name=name)
    if modifying_flags := options.list_modifying_flags():
        from datatools.conversion.pipeline import build_dataset

        # The flags in its origin prevent the result from being used as the catalog's data set.
        source_index = index_catalog_source(source, " ".join([entry.name, *modifying_flags]))
        return build_dataset(source_index, name, output_directory, options, ErrorPolicy())
    manifest = write_dataset(source, output_directory, options.storage_formats, force=options.force)
    return Dataset(output_directory, manifest)


def _convert_user_source(source: SourceSpec | ArraySource, options: ConversionOptions) -> Dataset:
    from datatools.conversion import append
    from datatools.conversion.pipeline import build_dataset
    from datatools.sources.arrays.in_memory import index_array_source
    from datatools.sources.base import ReaderContext
    from datatools.sources.discovery import index_source

    options.reject_options(
        ("files_from", "mirror"), source_description="your own files, only to a catalog set"
    )
    if is_array_source(source):
        default_name, build_index = ARRAY_DATASET_NAME, partial(index_array_source, source)
    else:
        paths = parse_source_spec(source)
        default_name, build_index = derive_dataset_name(paths), partial(index_source, paths)
    name = default_name if options.name is None else options.name
    context = ReaderContext(
        output_directory=_get_output_directory(name, options),
        error_policy=ErrorPolicy(options.skip_bad),
        root=None if options.root is None else Path(options.root).expanduser(),
        label_column=options.label_column,
        channels=options.channels,
        image_column=options.image_column,
        axes=options.axes,
        image_shape=options.image_shape,
        pixel_range=options.pixel_range,
        has_class_file=options.classes is not None,
        target_type=options.target_type,
        group_column=options.group_column,
    )
    if options.append:
        context = append.inherit_target_settings(context)
    source_index = build_index(context)
    return build_dataset(
        source_index, name, context.output_directory, options, context.error_policy
    )
