"""The registry of source readers."""

from collections.abc import Collection
from pathlib import Path

from datatools.errors import DataError
from datatools.sources.archive.reader import ArchiveReader
from datatools.sources.archive.webdataset import WebDatasetReader
from datatools.sources.arrays.pixel_table import PixelTableReader
from datatools.sources.arrays.reader import ArrayFileReader
from datatools.sources.base import ReaderContext, SourceReader, SplitIndexes
from datatools.sources.image_directory import ImageDirectoryReader
from datatools.sources.image_metadata import JsonLinesReader, MetadataDirectoryReader
from datatools.sources.lmdb import LmdbDirectoryReader, SingleLmdbReader
from datatools.sources.parquet import ParquetReader
from datatools.sources.stored_dataset import StoredDatasetReader
from datatools.sources.table.reader import TableReader

# The fields of `ReaderContext` that only some readers use, each with the error for the others.
READER_OPTIONS = {
    "root": "--root applies only to lists and tables of paths",
    "label_column": "--label-column applies only to lists and tables of paths, pixels or images",
    "channels": "--channels applies only to an LMDB or arrays; image files define their own order",
    "image_column": "--image-column applies only to tables, array files and WebDataset shards",
    "axes": "--axes applies only to arrays and tables of pixels",
    "image_shape": "--image-shape applies only to arrays and tables of pixels",
    "pixel_range": "--pixel-range applies only to arrays and tables of pixels",
}


def validate_options(context: ReaderContext, supported_options: Collection[str]) -> None:
    """Raise `DataError` if one of `READER_OPTIONS` is set and is not in `supported_options`."""
    for option, message in READER_OPTIONS.items():
        if getattr(context, option) is not None and option not in supported_options:
            raise DataError(message)


def _index_archive_content(path: Path, context: ReaderContext) -> SplitIndexes:
    reader = select_reader(path, context)
    validate_options(context, reader.supported_options)
    return reader.list_splits(path, context)


# The first match is used. The last two match any file and any directory, so add others above them.
READERS: tuple[SourceReader, ...] = (
    SingleLmdbReader(),
    StoredDatasetReader(),
    LmdbDirectoryReader(),
    ArrayFileReader(),
    WebDatasetReader(),
    ArchiveReader(_index_archive_content, frozenset(READER_OPTIONS)),
    MetadataDirectoryReader(),
    ParquetReader(),
    JsonLinesReader(),
    PixelTableReader(),
    TableReader(),
    ImageDirectoryReader(),
)


def select_reader(path: Path, context: ReaderContext) -> SourceReader:
    """Return the first reader in `READERS` that matches the existing `path`."""
    return next(reader for reader in READERS if reader.matches(path, context))
