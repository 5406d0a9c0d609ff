"""Reads `.npz` files, pairs of `.npy` files and HDF5 files, pairing their arrays by name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from datatools.core.splits import parse_split_name
from datatools.errors import DataError, OptionRequiredError
from datatools.sources import columns, data_files, text_files
from datatools.sources.arrays.containers import is_array_file, is_own_archive, list_arrays
from datatools.sources.arrays.indexing import LabelledImages, index_arrays
from datatools.sources.arrays.options import ARRAY_OPTIONS
from datatools.sources.arrays.pixel_format import Producer, StoredArray
from datatools.sources.base import ReaderContext, SplitIndexes
from datatools.sources.data_files import find_split_word, split_words
from datatools.sources.file_listing import list_entries
from datatools.utils import file_types

_IMAGE_WORDS = frozenset({"x", "image", "images", "img", "imgs", "data", "pixels", "features"})
_LABEL_WORDS = frozenset({"y", "label", "labels", "target", "targets", "ans"})
_CLASS_NAMES = re.compile(r"(list_)?classes|(class|label|target)_?names")
_HDF5_LIST = re.compile(rb"(\xef\xbb\xbf)?\s*[^\0\r\n]+\.(h5|hdf5?)[ \t]*(\r|\n|\Z)")


class _NamedArray(NamedTuple):
    name: str  # without the word for its split
    split: str | None
    array: StoredArray


def _is_hdf5_list(path: Path) -> bool:
    """Whether `path` is the `source` of a Caffe HDF5Data layer, which has one file on each line."""
    with path.open("rb") as file:
        return bool(_HDF5_LIST.match(file.read(4096)))


class ArrayFileReader:
    """Reads an array file, a directory of them, or Caffe's list of HDF5 files."""

    supported_options = ARRAY_OPTIONS | columns.COLUMN_OPTIONS

    def matches(self, path: Path, context: ReaderContext) -> bool:
        is_list = path.is_file() and _is_hdf5_list(path)
        return is_list or data_files.has_data_files(path, context, is_array_file)

    def list_splits(self, path: Path, context: ReaderContext) -> SplitIndexes:
        files = _list_files(path, context)
        # The arrays of one file belong together. So do those that each have their own file.
        groups: dict[Path | None, list[_NamedArray]] = defaultdict(list)
        for file in files:
            arrays = list_arrays(file)
            file_split = data_files.find_file_split(path, file) if path.is_dir() else None
            for key, array in arrays.items():
                name = _remove_split_word(file.stem if len(arrays) == 1 else key)
                named_array = _NamedArray(name, find_split_word(key) or file_split, array)
                groups[None if len(arrays) == 1 else file].append(named_array)
        splits: dict[str | None, list[LabelledImages]] = defaultdict(list)
        classes: list[list[str]] = []
        for group in groups.values():
            class_arrays = [entry for entry in group if _holds_class_names(entry)]
            classes += [entry.array.read_all().ravel().tolist() for entry in class_arrays]
            group = [entry for entry in group if entry not in class_arrays]
            for split in dict.fromkeys(entry.split for entry in group):
                arrays = _index_by_name(entry for entry in group if entry.split == split)
                has_other_splits = any(entry.split != split for entry in group)
                if split or not has_other_splits or _list_image_names(arrays):
                    splits[split].append(_pair_arrays(path, arrays, context))
        if not splits or (None in splits and len(splits) > 1):
            problem = "images both with and without a split's name" if splits else "no images"
            raise DataError(
                f"{path} has {problem}. Name the arrays x_train, y_train, x_test and y_test, or "
                "images and labels."
            )
        if any(names != classes[0] for names in classes):
            raise DataError(f"the files in {path} have different class names; convert them in turn")
        return index_arrays(
            path,
            splits,
            context,
            classes=classes[0] if classes else (),
            producer=_identify_producer(files[0]),
            input_paths=frozenset(map(str, files)),
            content_key=data_files.describe_files(files),
        )


def _list_files(path: Path, context: ReaderContext) -> list[Path]:
    if path.is_dir():
        return data_files.list_data_files(path, context, is_array_file)
    if not is_array_file(path):
        # Caffe reads the paths from its working directory.
        names = filter(None, map(str.strip, text_files.read_lines(path, "a list of HDF5 files")))
        return [Path(name) if Path(name).is_file() else path.parent / name for name in names]
    if len(list_arrays(path)) != 1:
        return [path]

    def remove_role(file: Path) -> list[str]:
        return [word for word in split_words(file.stem) if word not in _IMAGE_WORDS | _LABEL_WORDS]

    def is_label_file(file: Path) -> bool:
        if context.label_column is None:
            return remove_role(file) == remove_role(path) and _has_label_name(file.stem)
        is_same_split = find_split_word(file.stem) == find_split_word(path.stem)
        return is_same_split and _remove_split_word(file.stem) == context.label_column

    siblings = (path.parent / entry.name for entry in list_entries(path.parent))
    return [path, *(f for f in siblings if f != path and is_label_file(f) and is_array_file(f))]


def _remove_split_word(name: str) -> str:
    if not find_split_word(name):
        return name
    return "_".join(word for word in split_words(name) if not parse_split_name(word))


def _has_label_name(name: str) -> bool:
    return not _LABEL_WORDS.isdisjoint(split_words(name))


def _holds_class_names(entry: _NamedArray) -> bool:
    return bool(_CLASS_NAMES.fullmatch(entry.name)) and entry.array.dtype.kind in "USO"


def _index_by_name(entries: Iterable[_NamedArray]) -> dict[str, StoredArray]:
    arrays: dict[str, StoredArray] = {}
    for name, _, array in entries:
        if (other := arrays.setdefault(name, array)) is not array:
            raise DataError(
                f"{other.location} and {array.location} have the same name and split. Give one "
                "directory as the source."
            )
    return arrays


def _list_image_names(arrays: dict[str, StoredArray]) -> list[str]:
    return [
        name
        for name, array in arrays.items()
        if len(array.shape) > 1
        and not _IMAGE_WORDS.isdisjoint(split_words(name))
        and not _has_label_name(name)
    ]


def _pair_arrays(
    path: Path, arrays: dict[str, StoredArray], context: ReaderContext
) -> LabelledImages:
    """Select the images among one split's arrays. Its only array of labels is named "label"."""
    if context.image_column is not None:
        name = _remove_split_word(context.image_column)
        candidates = [columns.find_column(path, list(arrays), name, "--image-column")]
    else:
        max_rank = max(2, *(len(array.shape) for array in arrays.values()))
        candidates = _list_image_names(arrays) or [
            name for name, array in arrays.items() if len(array.shape) == max_rank
        ]
    if len(candidates) != 1:
        raise OptionRequiredError(
            f"{path} has {len(candidates) or 'no'} arrays that could hold the images, among "
            f"{columns.format_names(candidates or arrays)}. Choose one with --image-column."
        )
    images = arrays.pop(candidates[0])
    label_names = list(filter(_has_label_name, arrays))
    if len(label_names) == 1 and context.label_column is None:
        arrays["label"] = arrays.pop(label_names[0])
    return LabelledImages(images, arrays)


def _identify_producer(file: Path) -> Producer:
    arrays = list_arrays(file)
    if file_types.identify_path(file) == file_types.HDF5:
        is_caffe = {"data", "label"} <= arrays.keys() and len(arrays["data"].shape) == 4
        # Other programs use these names too, with the channels last.
        return "caffe" if is_caffe and arrays["data"].shape[3] not in (1, 3) else None
    return "datatools" if is_own_archive(file) else None
