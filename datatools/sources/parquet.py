"""Reads Parquet files with embedded images, as Hugging Face's `datasets` writes them."""

import itertools
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from datatools.core.records import compute_batch_size
from datatools.errors import DataError, OptionRequiredError
from datatools.images.file_io import ImageInput, LoadedFile
from datatools.sources import columns, data_files
from datatools.sources.archive.base import check_expanded_size
from datatools.sources.base import ReaderContext, SplitIndexes
from datatools.sources.table.headings import PATH_HEADING
from datatools.utils import file_types

_READ_BUFFER_BYTES = 1 << 20
_MAX_BATCH_ROWS = 1024


def _is_parquet(path: Path) -> bool:
    return file_types.identify_path(path) == file_types.PARQUET


class ParquetReader:
    """Reads one Parquet file, or a directory of them whose names give their splits."""

    supported_options = columns.COLUMN_OPTIONS | {"root"}

    def matches(self, path: Path, context: ReaderContext) -> bool:
        return data_files.has_data_files(path, context, _is_parquet)

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        return columns.index_data_files(path, context, _is_parquet, _describe_files)


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise DataError(
            f"{path} is a Parquet file, which needs pyarrow. Install it with the parquet extra: "
            'pip install "demitasse[parquet]"'
        ) from None
    try:
        with path.open("rb") as file:
            # With a buffer, pyarrow reads a page at a time and not a whole row group.
            yield pyarrow.parquet.ParquetFile(
                file,
                buffer_size=_READ_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
    except (pyarrow.ArrowException, OSError) as error:
        raise DataError(f"{path} is truncated or damaged ({error}). Copy it again.") from None


def _describe_files(files: list[Path], context: ReaderContext) -> columns.ColumnSource:
    row_count = byte_count = 0
    for file in files:
        with _open_parquet(file) as parquet_file:
            metadata, file_schema = parquet_file.metadata, parquet_file.schema_arrow
        if file is files[0]:
            schema, classes = file_schema, _read_class_names(file_schema)
        elif file_schema.names != schema.names or _read_class_names(file_schema) != classes:
            raise DataError(
                f"{file} and {files[0]} have different columns or class names. Convert one, and "
                "add the other with --append."
            )
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        expanded_bytes = sum(group.total_byte_size for group in groups)
        check_expanded_size(file, file.stat().st_size, max(expanded_bytes, 64 * metadata.num_rows))
        row_count, byte_count = row_count + metadata.num_rows, byte_count + expanded_bytes
    image_column, is_embedded = _select_image_column(files[0], schema, context)
    item_bytes = max(1, byte_count // max(1, row_count))

    def iterate_cells(file: Path, name: str) -> Iterator[Any]:
        batch_size = min(_MAX_BATCH_ROWS, compute_batch_size(item_bytes))
        with _open_parquet(file) as parquet_file:
            for batch in parquet_file.iter_batches(batch_size, columns=[name], use_threads=False):
                yield from batch.column(0).to_pylist()

    def iterate_images() -> Iterator[columns.Image]:
        for file in files:
            directory, prefix = context.root or file.parent, f"{file} row "
            for row_number, cell in enumerate(iterate_cells(file, image_column), 1):
                name, content = _parse_image_cell(cell, directory)
                location = f"{prefix}{row_number}: {name}" if name else f"{prefix}{row_number}"
                yield name.encode(), content, location

    def select_images(flags: Iterable[bool]) -> Iterator[columns.Image]:
        return itertools.compress(iterate_images(), flags)

    return columns.ColumnSource(
        path=files[0] if len(files) == 1 else files[0].parent,
        column_names=[
            field.name
            for field in schema
            if not (field.name == image_column or _holds_files(field.type))
            and not field.name.startswith("__index_level_")
        ],
        read_column=lambda name: [cell for file in files for cell in iterate_cells(file, name)],
        iterate_images=select_images,
        classes_by_column=classes,
        properties={
            "item_bytes": item_bytes,
            "input_paths": frozenset(map(str, files)),
            "content_key": data_files.describe_files(files) if is_embedded else None,
        },
    )


def _parse_image_cell(cell: Any, directory: Path) -> tuple[str, ImageInput]:
    """Return the name and the content of a cell: bytes, a path, or a struct with either."""
    if isinstance(cell, dict):
        content, name = cell["bytes"], cell.get("path") or ""
    else:
        content, name = (None, cell) if isinstance(cell, str) else (cell, "")
    return name, str(directory / name) if name and content is None else LoadedFile(content or b"")


def _holds_files(data_type: Any) -> bool:
    from pyarrow import types

    if types.is_struct(data_type):
        return bool(data_type.get_field_index("bytes") >= 0)
    checks = (types.is_binary, types.is_large_binary, types.is_binary_view)
    return any(is_type(data_type) for is_type in checks)


def _select_image_column(path: Path, schema: Any, context: ReaderContext) -> tuple[str, bool]:
    """Return the name of the image column, and whether it holds files and not their paths."""
    file_columns = [field.name for field in schema if _holds_files(field.type)]
    text_columns = [field.name for field in schema if str(field.type).endswith("string")]
    if context.image_column is not None:
        names = file_columns + text_columns
        candidates = [columns.find_column(path, names, context.image_column, "--image-column")]
    else:
        candidates = file_columns or list(filter(PATH_HEADING.fullmatch, text_columns))
    if len(candidates) != 1:
        raise OptionRequiredError(
            f"{path} has {len(candidates) or 'no'} columns of image files or paths among "
            f"{columns.format_names(candidates or schema.names)}. Choose one with --image-column."
        )
    return candidates[0], candidates[0] in file_columns


def _read_class_names(schema: Any) -> dict[str, list[str]]:
    """Return the names of each `ClassLabel` feature, or list of them, in the metadata."""
    classes = {}
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for name, feature in features.items():
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if name in schema.names and feature.get("_type") == "ClassLabel":
                classes[name] = list(feature["names"])
    return classes
