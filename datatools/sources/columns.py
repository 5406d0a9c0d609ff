"""Indexes a source that has named columns: Parquet, JSON lines, shards, arrays or pixel tables."""

import itertools
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from datatools.core.splits import parse_split_name
from datatools.core.targets import format_tag_label, format_value_label
from datatools.errors import DataError, OptionRequiredError
from datatools.images.file_io import ImageInput
from datatools.sources import data_files
from datatools.sources.base import ReaderContext, SourceItem, SplitIndex, SplitIndexes
from datatools.sources.labels.names import normalize_class_name
from datatools.sources.table.headings import LABEL_HEADING, ROW_NUMBER_HEADING, SPLIT_HEADING
from datatools.utils.formatting import format_truncated_list
from datatools.utils.log import get_logger

logger = get_logger(__name__)

COLUMN_OPTIONS = frozenset({"label_column", "group_column", "image_column"})

Image = tuple[bytes, ImageInput, str]  # a name, the content and a location, as in `SourceItem`

_SPLIT_HEADING = re.compile(f"{SPLIT_HEADING.pattern}|usage", re.IGNORECASE)
_FER2013_SPLITS = {"publictest": "val", "privatetest": "test"}
_MAX_LISTED_COLUMNS = 8
_MIN_ROWS_FOR_REPEATS = 8
_MAX_DISTINCT_FRACTION = 0.8


class MissingLabelsError(OptionRequiredError):
    """No row of a file has a label, as is usual for the test split of a competition."""


@dataclass(frozen=True, kw_only=True)
class ColumnSource:
    """Rows that each have an image and named values.

    Attributes:
        path: The file or directory, for messages.
        column_names: The names of the columns other than the images.
        read_column: Returns each row's scalar, list of tags, tuple of numbers or None.
        iterate_images: Yields the image of each row whose flag in the argument is true.
        classes_by_column: The class names of each column that holds class indices.
        properties: The remaining arguments of `SplitIndex`.
    """

    path: Path
    column_names: Sequence[str]
    read_column: Callable[[str], list[Any]]
    iterate_images: Callable[[Iterable[bool]], Iterable[Image]]
    classes_by_column: Mapping[str, Sequence[str]] = field(default_factory=dict)
    properties: Mapping[str, Any]


def index_columns(source: ColumnSource, context: ReaderContext) -> SplitIndexes:
    """Select the label columns, and index the rows of each split.

    Returns:
        The index of each split, under None if there is no split column.

    Raises:
        DataError: The label column is missing or ambiguous, or a row has no label.
    """
    names = _select_label_columns(source, context)
    labels, label_properties = _read_labels(source, names, context)
    groups: list[str] = []
    if context.group_column is not None:
        name = find_column(source.path, source.column_names, context.group_column, "--group-column")
        groups = [_format_scalar(value) for value in source.read_column(name)]
        label_properties["group_column"] = name
    if not any(labels):
        raise MissingLabelsError(f'{source.path} has no labels in "{names[0]}"')
    row_splits = _read_splits(source, names) or [None] * len(labels)
    is_invalid = [
        not label or split == "" or bool(groups and not groups[row])
        for row, (label, split) in enumerate(zip(labels, row_splits, strict=True))
    ]
    if any(is_invalid):
        invalid_rows = itertools.compress(itertools.count(), is_invalid)
        for row, (*_, location) in zip(
            invalid_rows, source.iterate_images(is_invalid), strict=True
        ):
            missing = "split (train, val or test)" if row_splits[row] == "" else "group"
            context.error_policy.handle_error(
                f"{location} has no {missing if labels[row] else 'label'}"
            )

    def index_split(split: str | None) -> SplitIndex:
        flags = [s == split and not bad for s, bad in zip(row_splits, is_invalid, strict=True)]

        def iterate_items() -> Iterator[SourceItem]:
            rows = itertools.compress(itertools.count(), flags)
            for row, (name, content, location) in zip(
                rows, source.iterate_images(flags), strict=True
            ):
                yield SourceItem(
                    name, labels[row], content, location, groups[row] if groups else ""
                )

        return SplitIndex(
            path=source.path,
            iterate_items=iterate_items,
            label_counts=Counter(itertools.compress(labels, flags)),
            **source.properties,
            **label_properties,
        )

    return {split: index_split(split) for split in dict.fromkeys(row_splits) if split != ""}


def index_split_sources(
    sources: Mapping[str | None, ColumnSource], context: ReaderContext
) -> SplitIndexes:
    """Like `index_columns`, for one source per split. Held-out ones may lack labels."""
    splits: SplitIndexes = {}
    for split, source in sources.items():
        try:
            source_splits = index_columns(source, context)
        except MissingLabelsError as error:
            if split in (None, "train") or len(sources) == 1:
                raise
            context.error_policy.handle_error(f"the {split} split is unlabelled: {error}")
            continue
        if split and set(source_splits) - {None, split}:
            raise DataError(f"{source.path} is the {split} split, but its split column differs")
        splits |= {split or name: index for name, index in source_splits.items()}
    if not splits:
        raise DataError(f"{next(iter(sources.values())).path} has no images with labels")
    return splits


def index_data_files(
    path: Path,
    context: ReaderContext,
    is_data_file: Callable[[Path], bool],
    describe_files: Callable[[list[Path], ReaderContext], ColumnSource],
) -> SplitIndexes:
    """Index the data files at `path`. `describe_files` joins the files of one split."""
    files = data_files.list_data_files(path, context, is_data_file)
    sources = {
        split: describe_files(split_files, context)
        for split, split_files in data_files.group_files_by_split(path, files, context).items()
    }
    return index_split_sources(sources, context)


def find_column(path: object, names: Sequence[str], requested_name: str, option: str) -> str:
    """Return the one of `names` that `option` selects, in any letter case."""
    text = requested_name.strip()
    matches = [name for name in names if name == text] or [
        name for name in names if name.casefold() == text.casefold()
    ]
    if len(matches) != 1:
        raise DataError(
            f'{option} "{requested_name}" matches {len(matches) or "no"} columns of {path}, which '
            f"has {format_names(names)}"
        )
    return matches[0]


def format_names(names: Iterable[str]) -> str:
    """Quote the names of columns or arrays for a message."""
    return format_truncated_list([f'"{name}"' for name in names], _MAX_LISTED_COLUMNS) or "none"


def _select_label_columns(source: ColumnSource, context: ReaderContext) -> list[str]:
    path, names = source.path, source.column_names
    if context.label_column is None and set() < set(context.target_names) <= set(names):
        return list(context.target_names)
    if (text := context.label_column) is not None:
        requested_names = [text] if text in names else text.split(",")
        return [find_column(path, names, name, "--label-column") for name in requested_names]
    named_columns = (
        [name for name in names if name.lower() in ("label", "cls")]
        or list(source.classes_by_column)
        or [name for name in names if LABEL_HEADING.fullmatch(name)]
        or [name for name in names if name.lower() == "emotion"]  # FER2013
    )
    candidates = named_columns or [
        name
        for name in names
        if not (ROW_NUMBER_HEADING.fullmatch(name) or _SPLIT_HEADING.fullmatch(name))
        and name != context.group_column
    ]
    if not candidates:
        raise MissingLabelsError(f"{path} has images, but no column of labels")
    if len(candidates) == 1 and (
        named_columns or context.target_type or _has_repeats(source.read_column(candidates[0]))
    ):
        if not named_columns:
            logger.info(f'{path}: the labels are read from "{candidates[0]}"')
        return candidates
    raise OptionRequiredError(
        f"{path}: it is unclear whether the label is in {format_names(candidates)}. Choose with "
        "--label-column."
    )


def _has_repeats(values: list[Any]) -> bool:
    distinct_count = len(set(map(str, values)))
    is_short = len(values) < _MIN_ROWS_FOR_REPEATS
    return is_short or distinct_count <= _MAX_DISTINCT_FRACTION * len(values)


def _read_labels(
    source: ColumnSource, names: list[str], context: ReaderContext
) -> tuple[list[str], dict[str, Any]]:
    """Return each row's label, or "" if it has none, and the `SplitIndex` fields for them."""
    columns = list(map(source.read_column, names))
    values = columns[0] if len(names) == 1 else list(zip(*columns, strict=True))
    classes = _deduplicate_names(source.classes_by_column.get(names[0], ()))
    properties: dict[str, Any] = {"label_names": tuple(names)}
    first_value = next((value for value in values if value is not None), None)
    is_class = context.target_type in (None, "class")
    if isinstance(first_value, list) and context.target_type == "regression":
        values = [tuple(value) if isinstance(value, list) else value for value in values]
        first_value = tuple(first_value)
    if isinstance(first_value, tuple):
        if len(names) == 1:
            has_names = len(classes) == len(first_value)
            names = list(classes) if has_names else list(map(str, range(len(first_value))))
        if not (is_class and all(map(_is_one_hot, values))):
            labels = [format_value_label(map(_format_scalar, value or ())) for value in values]
            return labels, {"label_names": tuple(names)}
        logger.info(f"{source.path}: the labels are read as one-hot rows of {len(names)} classes")
        values, classes = [value.index(1) for value in values], _deduplicate_names(names)
        properties = {}
    if classes and not (is_class and isinstance(first_value, list)):
        properties["classes"] = classes
    if isinstance(first_value, list):
        tag_names = dict(enumerate(classes))
        return [_format_tags(value, tag_names) for value in values], properties
    labels = list(map(_format_scalar, values))
    if classes and is_class and all(re.fullmatch(r"(-?\d+)?", text) for text in set(labels)):
        # Hugging Face marks an unlabelled row with -1.
        labels = ["" if label == "-1" else label for label in labels]
        properties["has_integer_labels"] = True
    elif classes and context.target_type == "multilabel":
        labels = [_format_tags([value], dict(enumerate(classes))) for value in values]
    return labels, properties


def _is_one_hot(value: Any) -> bool:
    return (
        isinstance(value, tuple)
        and len(value) > 1
        and value.count(1) == 1
        and value.count(0) == len(value) - 1
    )


def _format_tags(value: Any, tag_names: Mapping[int, str]) -> str:
    if value is None:
        return ""
    tags = value if isinstance(value, list) else [value]
    return format_tag_label(tag_names.get(tag, tag) if type(tag) is int else tag for tag in tags)


def _format_scalar(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    text = "" if value is None else str(value).strip()
    # As text, 1.234 could have a thousands separator.
    return sys.intern(
        f"{text}0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text
    )


def _deduplicate_names(raw_names: Iterable[object]) -> tuple[str, ...]:
    """Follow a repeated class name with its index, as a class file does."""
    names = [normalize_class_name(" ".join(_format_scalar(name).split())) for name in raw_names]
    counts = Counter(names)
    return tuple(
        f"{name} ({index})".lstrip() if counts[name] > 1 or not name else name
        for index, name in enumerate(names)
    )


def _read_splits(source: ColumnSource, label_names: list[str]) -> list[str | None]:
    """Return each row's split, or "" if it is invalid. Without a split column, return []."""
    for name in source.column_names:
        if _SPLIT_HEADING.fullmatch(name) and name not in label_names:
            texts = list(map(_format_scalar, source.read_column(name)))
            splits = {
                text: parse_split_name(text) or _FER2013_SPLITS.get(text.lower(), "")
                for text in set(texts)
            }
            if any(splits.values()):
                return [splits[text] for text in texts]
    return []
