"""Reads Hugging Face's image directories, labelled by `metadata.csv` or `metadata.jsonl`."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from datatools.core.splits import parse_split_name
from datatools.errors import DataError, OptionRequiredError
from datatools.sources import columns, text_files, unlabelled
from datatools.sources.base import ReaderContext, SourceItem, SplitIndex, SplitIndexes
from datatools.sources.file_listing import find_first_file, list_source_subdirectories
from datatools.sources.jobs import estimate_file_size
from datatools.sources.table.headings import LABEL_HEADING, PATH_HEADING
from datatools.sources.table.reader import TableReader
from datatools.utils import file_types

_METADATA_FILES = ("metadata.csv", "metadata.jsonl")
_JSON_OBJECT_START = re.compile(r'\s*\{\s*"')


class JsonLinesReader:
    """Reads a file with one JSON object per line, each with an image's path and its label."""

    supported_options = columns.COLUMN_OPTIONS | {"root"}

    def matches(self, path: Path, context: ReaderContext) -> bool:
        return path.is_file() and bool(_JSON_OBJECT_START.match(_read_head(path)))

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        rows = dict(_iterate_objects(path, context))
        names = list(dict.fromkeys(itertools.chain.from_iterable(rows.values())))
        path_key, directory = _select_path_key(path, names, context), context.root or path.parent
        for line_number in [n for n, row in rows.items() if not isinstance(row.get(path_key), str)]:
            context.error_policy.handle_error(f'{path} line {line_number} has no "{path_key}"')
            del rows[line_number]
        values: dict[str, list[Any]] = {
            name: [row.get(name) for row in rows.values()] for name in names
        }
        image_names, line_numbers = values.pop(path_key), list(rows)
        image_paths = [str(directory / name) for name in image_names]

        def iterate_images(flags: Iterable[bool]) -> Iterator[columns.Image]:
            all_rows = zip(image_names, image_paths, line_numbers, strict=True)
            for name, image_path, line_number in itertools.compress(all_rows, flags):
                location = f"{path} line {line_number}: {image_path}"
                yield name.encode(errors="replace"), image_path, location

        directories = {str(Path(image_path).parent) for image_path in image_paths}
        source = columns.ColumnSource(
            path=path,
            column_names=[name for name in values if not name.endswith("file_name")],
            read_column=values.__getitem__,
            iterate_images=iterate_images,
            properties={
                "item_bytes": estimate_file_size(image_paths),
                "input_paths": frozenset({str(path), *directories}),
            },
        )
        return columns.index_columns(source, context)


class MetadataDirectoryReader:
    """Reads a directory that has a metadata file, or whose split directories each have one."""

    supported_options = TableReader.supported_options - {"root"}

    def matches(self, path: Path, context: ReaderContext) -> bool:
        return path.is_dir() and any(
            file and _defines_labels(file, context)
            for file in _find_metadata_files(path, context).values()
        )

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        splits: SplitIndexes = {}
        for directory, file in _find_metadata_files(path, context).items():
            split = None if directory == path else parse_split_name(directory.name)
            if not file:
                context.error_policy.handle_error(
                    f"{directory} has no {' or '.join(_METADATA_FILES)}, so it has no labels"
                )
                continue
            reader = TableReader() if file.suffix == ".csv" else JsonLinesReader()
            file_splits = reader.list_splits(file, context)
            if split and (split in splits or set(file_splits) - {None, split}):
                raise DataError(f"it is unclear which split {file} lists; convert that file")
            splits |= {split or name: index for name, index in file_splits.items()}
        return _split_by_directory(splits[None]) if list(splits) == [None] else splits


def _split_by_directory(index: SplitIndex) -> SplitIndexes:
    """Divide a top-level file's rows if their paths start with `train/`, `test/` and so on."""

    def get_split(item: SourceItem) -> str | None:
        return parse_split_name(item.name.decode().removeprefix("./").partition("/")[0])

    def select_split(split: str | None) -> SplitIndex:
        def iterate_items() -> Iterator[SourceItem]:
            return (item for item in index.iterate_items() if get_split(item) == split)

        label_counts = Counter(item.label for item in iterate_items())
        return replace(index, iterate_items=iterate_items, label_counts=label_counts)

    splits = dict.fromkeys(map(get_split, index.iterate_items()))
    return {None: index} if None in splits else {split: select_split(split) for split in splits}


def _find_metadata_files(path: Path, context: ReaderContext) -> dict[Path, Path | None]:
    """Return the metadata file of `path`, or else that of each of its split directories."""

    def find_file(directory: Path) -> Path | None:
        return find_first_file(directory / name for name in _METADATA_FILES)

    if file := find_file(path):
        return {path: file}
    subdirectories = list_source_subdirectories(path, context.output_directory)
    if not all(parse_split_name(child.name) for child in subdirectories):
        return {}
    return {child: find_file(child) for child in subdirectories}


def _defines_labels(file: Path, context: ReaderContext) -> bool:
    """Whether to read `file`. Next to class directories, it may hold only captions or licenses."""
    subdirectories = list_source_subdirectories(file.parent, context.output_directory)
    if context.label_column or all(
        unlabelled.CONTAINER_NAME.fullmatch(child.name) for child in subdirectories
    ):
        return True
    words = re.findall(r"\w+", _read_head(file).lstrip().partition("\n")[0])
    if file.suffix == ".jsonl":
        words = re.findall(r'"(\w+)"\s*:', _read_head(file))
    return "file_name" in words and any(map(LABEL_HEADING.fullmatch, words))


def _read_head(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(file_types.HEAD_SIZE).decode("utf-8-sig", errors="replace")


def _iterate_objects(path: Path, context: ReaderContext) -> Iterator[tuple[int, dict[str, Any]]]:
    for line_number, line in enumerate(text_files.read_lines(path, "a JSON Lines file"), 1):
        row = None
        with suppress(ValueError, RecursionError):
            row = json.loads(line)
        if isinstance(row, dict):
            yield line_number, row
        elif line.strip():
            context.error_policy.handle_error(
                f"{path} line {line_number} is not one JSON object, as JSON Lines requires"
            )


def _select_path_key(path: Path, names: list[str], context: ReaderContext) -> str:
    if context.image_column is not None:
        return columns.find_column(path, names, context.image_column, "--image-column")
    candidates = [name for name in names if name.endswith("file_name")] or list(
        filter(PATH_HEADING.fullmatch, names)
    )
    if len(candidates) != 1:
        raise OptionRequiredError(
            f"{path} has {len(candidates) or 'no'} keys for an image's path among "
            f'{columns.format_names(names)}. Name one "file_name", or pass --image-column.'
        )
    return candidates[0]
