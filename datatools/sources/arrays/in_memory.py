"""Indexes `(images, labels)` pairs that a Python program passes as a source."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from datatools.core.splits import SPLITS, parse_split_name
from datatools.errors import DataError
from datatools.sources import columns, registry
from datatools.sources.arrays.indexing import LabelledImages, index_arrays
from datatools.sources.arrays.options import ARRAY_OPTIONS
from datatools.sources.arrays.pixel_format import StoredArray, wrap_array
from datatools.sources.base import ReaderContext, SourceIndex
from datatools.sources.specs import ArraySource


def index_array_source(source: ArraySource, context: ReaderContext) -> SourceIndex:
    """Index arrays without copying them.

    Args:
        source: `(images, labels)`; a mapping from split names to such pairs; or a training pair
            and a test pair, as `keras.datasets` returns them. `labels` may also be a mapping or a
            data frame of named columns.
        context: The settings of the conversion.

    Returns:
        The index. Its origin has a digest of the arrays' content.

    Raises:
        DataError: The arrays are invalid, or ambiguous without an option.
    """
    registry.validate_options(context, ARRAY_OPTIONS | (columns.COLUMN_OPTIONS - {"image_column"}))
    pairs = _parse_pairs(source)
    splits: dict[str | None, list[LabelledImages]] = {}
    digest = hashlib.sha256()
    for split, (images, labels) in pairs.items():
        prefix = f"{split} " if len(pairs) > 1 else ""
        named_labels = labels if hasattr(labels, "columns") or isinstance(labels, Mapping) else None
        label_arrays = {
            str(name): _wrap_value(f"{prefix}labels", values)
            for name, values in ({"label": labels} if named_labels is None else labels).items()
        }
        splits[split] = [LabelledImages(_wrap_value(f"{prefix}images", images), label_arrays)]
        for name, array in [("", splits[split][0].images), *label_arrays.items()]:
            digest.update(repr((split, name, array.shape, array.dtype.str)).encode())
            for chunk in array.iterate_chunks():
                content = (
                    repr(chunk.tolist()).encode() if chunk.dtype.hasobject else chunk.tobytes()
                )
                digest.update(content)
    indexes = index_arrays(
        Path("the arrays"), splits, context, input_paths=frozenset(), content_key=digest.hexdigest()
    )
    named_indexes = {split or "train": index for split, index in indexes.items()}
    return SourceIndex(
        {split: named_indexes[split] for split in SPLITS if split in named_indexes},
        f"arrays with SHA-256 {digest.hexdigest()}",
    )


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple) and len(value) == 2


def _parse_pairs(source: Any) -> dict[str | None, Any]:
    if not isinstance(source, Mapping):
        is_nested = len(source) == 2 and all(map(_is_pair, source))
        source = dict(zip(("train", "test"), source, strict=True)) if is_nested else {None: source}
    pairs = {name and parse_split_name(str(name)): pair for name, pair in source.items()}
    if len(pairs) < len(source) or (None in pairs and None not in source):
        raise DataError(f"the splits are {list(source)}; name each once, as train, val or test")
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs.values()):
        raise DataError("a source of arrays must be a pair (images, labels) for each split")
    return pairs


def _wrap_value(location: str, value: Any) -> StoredArray:
    # A memory map or an HDF5 data set is sliced as it is, and never loaded whole.
    is_sliceable = isinstance(value, np.ndarray) or hasattr(value, "read_direct")
    try:
        array = value if is_sliceable else np.asarray(value)
    except ValueError:
        if not all(isinstance(row, list | tuple | set) for row in value) or "images" in location:
            raise DataError(
                f"the {location} have different shapes. Give them one size, or save them as files."
            ) from None
        array = np.fromiter(map(list, value), object)  # lists of tags
    if not array.shape:
        raise DataError(f"the {location} must be an array, not {type(value).__name__}")
    return wrap_array(location, array)
