"""Reads a Caffe list file, or a CSV or TSV table, of image paths and labels."""

import itertools
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from datatools.core.error_policy import ErrorPolicy
from datatools.core.splits import parse_split_name
from datatools.errors import DataError
from datatools.images.file_io import locate_file
from datatools.sources import text_files
from datatools.sources.base import ReaderContext, SourceItem, SplitIndex, SplitIndexes
from datatools.sources.jobs import estimate_file_size
from datatools.sources.table.image_ids import ImageIdIndex
from datatools.sources.table.layout import TableLayout, detect_layout
from datatools.sources.table.rows import is_comment_row, iterate_rows
from datatools.sources.table.target_columns import ONE_HOT_REQUIREMENT

_ABSOLUTE_PATH = re.compile(r"[/\\]|[A-Za-z]:[/\\]")


@dataclass
class ImageList:
    """The rows of one split, stored by column because there may be millions."""

    names: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    line_numbers: list[int] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)  # empty without `--group-column`


class TableReader:
    """Reads any file that no other reader matches as a list or a table."""

    supported_options = frozenset({"root", "image_column", "label_column"})

    def matches(self, path: Path, context: ReaderContext) -> bool:
        return not path.is_dir()

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        return index_table(path, context.root, context)


def read_caffe_list(
    path: Path, root: str, error_policy: ErrorPolicy
) -> tuple[dict[str | None, ImageList], bool]:
    """Read a list for Caffe's tools, where the value next to a path is always its label.

    Args:
        path: The list or table.
        root: The prefix of the paths in it.
        error_policy: Receives each invalid line.

    Returns:
        The rows of each split, under None if there is no split column, and whether it is a table.

    Raises:
        DataError: The file lists no images, or has no single label column.
    """
    image_lists, layout = _read_image_lists(path, root, None, ReaderContext(Path(), error_policy))
    return image_lists, not layout.is_caffe_list


def index_table(path: Path, root: Path | None, context: ReaderContext) -> SplitIndexes:
    """Index a list or a table.

    Args:
        path: The list or table.
        root: The directory that its paths are relative to. The default is the parent of `path`.
        context: The options that select columns, and the policy for invalid lines.

    Returns:
        The index of each split, under None if there is no split column.

    Raises:
        DataError: The file lists no images, or its label column is ambiguous.
    """
    if root and not root.is_dir():
        raise DataError(f"--root {root} is not a directory")
    directory = root or path.parent
    prefix = "" if directory == Path() else f"{directory}{os.sep}"
    image_lists, layout = _read_image_lists(path, prefix, ImageIdIndex(prefix), context)
    metadata = layout.columns.build_index_fields(path, layout.header)
    return {
        split: replace(
            _index_image_list(path, prefix, image_list, layout.is_caffe_list), **metadata
        )
        for split, image_list in image_lists.items()
    }


def _read_image_lists(
    path: Path,
    root: str,
    image_ids: ImageIdIndex | None,
    context: ReaderContext,
) -> tuple[dict[str | None, ImageList], TableLayout]:
    lines = text_files.read_lines(path, "a list or a table of images")
    layout = detect_layout(path, lines, root, image_ids, context)
    image_lists: dict[str | None, ImageList] = defaultdict(ImageList)
    error_policy, columns = context.error_policy, layout.columns
    is_one_hot, group_column = columns.is_one_hot, columns.group_column
    label_index = columns.label_columns[0] if len(columns.label_columns) == 1 else None
    allows_empty_label = context.target_type == "multilabel"
    column_count, split_column = layout.column_count, layout.split_column
    for line_number, cells in iterate_rows(path, lines, layout.separator):
        if line_number < layout.first_data_line or cells == layout.header:
            continue
        if cells[0].startswith("#") and is_comment_row(cells, root):
            continue
        if len(cells) != column_count:
            if any(cells[column_count:]):
                error_policy.handle_error(
                    f"{path} line {line_number} has more cells than the other rows; a name with "
                    "the separator in it needs quotes"
                )
                continue
            cells += [""] * (column_count - len(cells))
        name = cells[layout.path_column]
        label = (
            columns.build_label(cells, layout.header) if label_index is None else cells[label_index]
        )
        if layout.has_ids and image_ids and name:
            filenames = image_ids.find_filenames(name)
            if filenames and not locate_file(root + name):
                if len(filenames) > 1:
                    error_policy.handle_error(
                        f'{path} line {line_number}: "{name}" could be {" or ".join(filenames)}'
                    )
                    continue
                name = filenames[0]
        split = None if split_column is None else parse_split_name(cells[split_column])
        if name and is_one_hot and not label:
            error_policy.handle_error(f"{path} line {line_number} {ONE_HOT_REQUIREMENT}")
        elif not (name and (label or allows_empty_label)):
            missing_cell = "label" if name else "path"
            error_policy.handle_error(f"{path} line {line_number} has no {missing_cell}")
        elif split_column is not None and not split:
            error_policy.handle_error(
                f'{path} line {line_number}: "{cells[split_column]}" is not train, val or test'
            )
        else:
            image_list = image_lists[split]
            image_list.names.append(name)
            image_list.labels.append(sys.intern(label))
            image_list.line_numbers.append(line_number)
            if group_column is not None:
                image_list.groups.append(sys.intern(cells[group_column]))
    if not image_lists:
        raise DataError(f"{path} has no line with an image's path and a label")
    return image_lists, layout


def _index_image_list(
    path: Path,
    root: str,
    image_list: ImageList,
    is_caffe_list: bool,
) -> SplitIndex:
    # Caffe concatenates the root and the path, so its lists often have a leading slash.
    slashed_name = next((name for name in image_list.names if name.startswith("/")), None)
    is_always_relative = bool(root and slashed_name and locate_file(root + slashed_name))

    def build_image_path(name: str) -> str:
        return name if _ABSOLUTE_PATH.match(name) and not is_always_relative else root + name

    image_paths, list_path = list(map(build_image_path, image_list.names)), str(path)

    def iterate_items() -> Iterator[SourceItem]:
        groups = image_list.groups or itertools.repeat("")
        for name, label, line_number, image_path, group in zip(
            image_list.names,
            image_list.labels,
            image_list.line_numbers,
            image_paths,
            groups,
            strict=False,
        ):
            location = f"{list_path} line {line_number}: {image_path}"
            yield SourceItem(name.encode(), label, image_path, location, group)

    directories = {file.replace("\\", "/").rpartition("/")[0] or "." for file in image_paths}
    return SplitIndex(
        path=path,
        iterate_items=iterate_items,
        label_counts=Counter(image_list.labels),
        item_bytes=estimate_file_size(image_paths),
        input_paths=frozenset({list_path, *directories}),
        treats_numbers_as_indices=is_caffe_list,
    )
