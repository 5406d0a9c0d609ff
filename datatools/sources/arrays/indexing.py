"""Indexes arrays of images with their arrays of labels."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from datatools.errors import DataError
from datatools.sources import columns
from datatools.sources.arrays.pixel_format import Producer, StoredArray, detect_pixel_format
from datatools.sources.base import ReaderContext, SplitIndexes


class LabelledImages(NamedTuple):
    """An array of N images, and the arrays of N values that go with it, by name."""

    images: StoredArray
    columns: dict[str, StoredArray]


def index_arrays(
    path: Path,
    splits: Mapping[str | None, Sequence[LabelledImages]],
    context: ReaderContext,
    *,
    classes: Sequence[str] = (),
    producer: Producer = None,
    **properties: Any,
) -> SplitIndexes:
    """Index the arrays of each split.

    Args:
        path: The source, for messages.
        splits: The consecutive parts of each split.
        context: The settings of the conversion.
        classes: The class names, if the source has them.
        producer: As for `detect_pixel_format`.
        **properties: Further fields of `SplitIndex`.

    Raises:
        DataError: The arrays are ambiguous, or their lengths differ.
    """
    arrays = [part.images for parts in splits.values() for part in parts]
    pixel_format = detect_pixel_format(arrays, context, producer)

    def describe_split(parts: Sequence[LabelledImages]) -> columns.ColumnSource:
        names = [name for name in parts[0].columns if all(name in p.columns for p in parts)]

        def iterate_images() -> Iterator[columns.Image]:
            for array, _ in parts:
                for index, image in enumerate(pixel_format.iterate_images(array)):
                    yield b"", image, f"{array.location}[{index}]"

        def select_images(flags: Iterable[bool]) -> Iterator[columns.Image]:
            return itertools.compress(iterate_images(), flags)

        return columns.ColumnSource(
            path=path,
            column_names=names,
            read_column=lambda name: [
                v for part in parts for v in _read_values(part, name, producer)
            ],
            iterate_images=select_images,
            classes_by_column={"label": classes} if classes and "label" in names else {},
            properties=pixel_format.properties | properties,
        )

    sources = {split: describe_split(parts) for split, parts in splits.items()}
    return columns.index_split_sources(sources, context)


def _read_values(part: LabelledImages, name: str, producer: Producer) -> list[Any]:
    """Return a scalar for each image, or a tuple if the array has several values for each."""
    array, image_count = part.columns[name], part.images.shape[0]
    shape = tuple(size for size in array.shape if size != 1) if image_count > 1 else array.shape
    if shape[:1] != (image_count,) or (len(shape) > 2 and image_count > 1):
        raise DataError(
            f"{array.location} has the shape {array.shape}, but {part.images.location} has "
            f"{image_count:,} images. Labels must have the shape (N,) or (N, K)."
        )
    values = array.read_all().reshape(image_count, -1)
    if producer == "datatools" and len(array.shape) == 2:
        return list(map(tuple, values.tolist()))
    if values.dtype.kind == "U" and values.shape[1] > 1:
        return list(values.tolist())  # lists of tags
    if values.dtype.kind == "b":
        values = values.astype(int)
    elif (
        values.dtype.kind == "f" and (values == values.round()).all() and abs(values).max() < 2**31
    ):
        values = values.astype(int)  # Caffe stores class indices as floats
    return values[:, 0].tolist() if values.shape[1] == 1 else list(map(tuple, values.tolist()))
