"""Reads a directory of class directories, or of `train`, `val` and `test` that contain them."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from datatools.core.error_policy import ErrorPolicy
from datatools.core.splits import parse_split_name
from datatools.errors import DataError, OptionRequiredError
from datatools.formats.image_directory import CLASSES_FILE
from datatools.sources import unlabelled
from datatools.sources.base import ReaderContext, SourceItem, SplitIndex, SplitIndexes
from datatools.sources.file_listing import (
    FINAL_IMAGE_SUFFIX,
    find_first_file,
    iterate_files,
    list_entries,
    list_source_subdirectories,
)
from datatools.sources.jobs import estimate_file_size
from datatools.sources.labels import class_files
from datatools.sources.labels.names import match_class_names, normalize_class_name
from datatools.sources.table.reader import index_table
from datatools.utils.log import get_logger

logger = get_logger(__name__)

# The files that label a split's images in published layouts, with the label column if the file has
# no header: Tiny ImageNet's, and Roboflow's one-hot table.
_ANNOTATION_FILES = {"val_annotations.txt": "2", "_classes.csv": None}


class ImageDirectoryReader:
    """Labels each image with the name of its class directory, or from an annotation file."""

    supported_options = frozenset[str]()

    def matches(self, path: Path, context: ReaderContext) -> bool:
        return path.is_dir()

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        subdirectories = list_source_subdirectories(path, context.output_directory)
        split_directories = [child for child in subdirectories if parse_split_name(child.name)]
        # "train" can be a class name. It is a split only if some split directory has labels, or
        # if all subdirectories have the names of splits.
        has_labels = any(
            list_source_subdirectories(child, context.output_directory)
            or _find_annotation_file(child)
            for child in split_directories
        )
        if split_directories and (has_labels or split_directories == subdirectories):
            return _index_split_directories(path, subdirectories, context, has_labels=has_labels)
        for child in split_directories:
            if not unlabelled.HELD_OUT_NAME.fullmatch(child.name):
                logger.info(
                    f"{child} has no class directories, so it is read as a class, not as a split"
                )
        return {None: _index_split(path, subdirectories, context, name_prefix="")}


def _index_split_directories(
    directory: Path, subdirectories: list[Path], context: ReaderContext, *, has_labels: bool
) -> SplitIndexes:
    split_paths = {split: path for path in subdirectories if (split := parse_split_name(path.name))}
    if extra_paths := [path for path in subdirectories if path not in split_paths.values()]:
        raise DataError(
            f"{extra_paths[0]} is next to {next(iter(split_paths.values()))}, and is neither a "
            "class nor another split. Move it, or name each split: train=PATH val=PATH test=PATH"
        )
    _reject_top_level_images(directory, context.error_policy)
    splits: SplitIndexes = {}
    for split, path in split_paths.items():
        class_directories = list_source_subdirectories(path, context.output_directory)
        is_labelled = bool(class_directories or _find_annotation_file(path))
        if split != "train" and has_labels and not is_labelled:
            context.error_policy.handle_error(
                f"{path} has no class directories, so the {split} split has no labels"
            )
        else:
            splits[split] = _index_split(
                path, class_directories, context, name_prefix=f"{path.name}/"
            )
    return splits


def _index_split(
    directory: Path, subdirectories: list[Path], context: ReaderContext, *, name_prefix: str
) -> SplitIndex:
    has_class_directories = not all(
        unlabelled.CONTAINER_NAME.fullmatch(path.name) for path in subdirectories
    )
    if not has_class_directories and (annotation_file := _find_annotation_file(directory)):
        image_directory = subdirectories[0] if subdirectories else directory
        return _index_annotated_split(annotation_file, image_directory, context)
    if not subdirectories:
        raise DataError(
            f"{directory} has no class directories. Put each class's images in a directory named "
            "after it, or convert a list of paths and labels."
        )
    _reject_top_level_images(directory, context.error_policy)
    root = f"{directory}{os.sep}"
    input_paths: set[str] = set()
    files_by_label = {
        path.name: list(iterate_files(path.name, root=root, visited_directories=input_paths))
        for path in subdirectories
    }
    for label, names in files_by_label.items():
        # Tiny ImageNet stores each class's bounding boxes next to its images.
        with suppress(ValueError):
            names.remove(f"{label}/{label}_boxes.txt")

    def iterate_items() -> Iterator[SourceItem]:
        for label, names in files_by_label.items():
            for name in names:
                path = root + name
                yield SourceItem(os.fsencode(name_prefix + name), label, path, path)

    return SplitIndex(
        path=directory,
        iterate_items=iterate_items,
        label_counts=Counter({label: len(names) for label, names in files_by_label.items()}),
        item_bytes=estimate_file_size(
            [root + name for names in files_by_label.values() for name in names]
        ),
        input_paths=frozenset(input_paths),
        classes=None if context.has_class_file else _read_class_order(directory, subdirectories),
        has_directory_labels=True,
    )


def _reject_top_level_images(directory: Path, error_policy: ErrorPolicy) -> None:
    for entry in list_entries(directory):
        if FINAL_IMAGE_SUFFIX.search(entry.name) and entry.is_file():
            error_policy.handle_error(
                f"{entry.path} is not in a class directory, so it has no label"
            )


def _find_annotation_file(directory: Path) -> Path | None:
    return find_first_file(directory / name for name in _ANNOTATION_FILES)


def _index_annotated_split(
    annotation_file: Path, image_directory: Path, context: ReaderContext
) -> SplitIndex:
    error_policy = context.error_policy
    context = replace(context, label_column=_ANNOTATION_FILES[annotation_file.name])
    split_index, *other_splits = index_table(annotation_file, image_directory, context).values()
    if other_splits:
        raise DataError(f"{annotation_file} has splits of its own, so convert that file")
    annotated_names = {
        normalize_class_name(item.name.decode()) for item in split_index.iterate_items()
    }
    for entry in list_entries(image_directory):
        is_image = FINAL_IMAGE_SUFFIX.search(entry.name)
        if is_image and normalize_class_name(entry.name) not in annotated_names:
            error_policy.handle_error(f"{entry.path} has no label in {annotation_file}")
    return split_index


def _read_class_order(directory: Path, class_directories: list[Path]) -> tuple[str, ...] | None:
    """Read `classes.txt` next to the class directories or the split directories, if it exists."""
    parents = [directory, directory.parent] if parse_split_name(directory.name) else [directory]
    path = find_first_file(parent / CLASSES_FILE for parent in parents)
    if not path:
        return None
    names = {normalize_class_name(class_directory.name) for class_directory in class_directories}
    literal_names = class_files.read_literal_names(path)
    matched_count = len(match_class_names(literal_names, names))
    if matched_count == len(names) == len(literal_names):
        return literal_names
    classes = class_files.read_class_names(path)
    missing_names = names.difference(match_class_names(classes, names))
    has_unique_lines = len(set(literal_names)) == len(literal_names)
    if missing_names and matched_count == len(names) and has_unique_lines:
        return literal_names
    if missing_names := {name for name in missing_names if not unlabelled.is_placeholder(name)}:
        raise OptionRequiredError(
            f'{path} gives the order of the classes, but lacks "{min(missing_names)}". Add it, '
            "remove the file, or pass another as --classes."
        )
    return classes
