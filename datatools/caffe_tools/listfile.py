"""Reads the list file of Caffe's `convert_imageset` and ImageData layer."""

import os
from dataclasses import dataclass
from pathlib import Path

from datatools.core.error_policy import ErrorPolicy
from datatools.errors import DataError
from datatools.sources.labels.parsing import InvalidLabel, parse_integer_label
from datatools.sources.table import reader

ADVICE = "Fix it, or take it out of the list."


@dataclass(frozen=True)
class ImageList:
    listing: reader.ImageList
    paths: list[str]
    labels: list[int]


def read_image_list(listfile: Path, root: str) -> ImageList:
    """Read a list of image paths and integer labels.

    Args:
        listfile: The list's path.
        root: The prefix of each path. A directory gets a trailing separator.

    Raises:
        DataError: A line is invalid, a label is not an integer, or the list has several splits.
    """
    if root and not root.endswith(os.sep) and Path(root).is_dir():
        root += os.sep
    listings, _ = reader.read_caffe_list(listfile, root, ErrorPolicy(advice=ADVICE))
    if len(listings) > 1:
        raise DataError(f"{listfile} has several splits; convert it with `datatools convert`")
    (listing,) = listings.values()
    labels_by_text = {}
    for text in dict.fromkeys(listing.labels):
        if isinstance(label := parse_integer_label(text), InvalidLabel):
            line_number = listing.line_numbers[listing.labels.index(text)]
            raise DataError(
                f'{listfile} line {line_number}: label "{text}" {label.reason}. {ADVICE}'
            )
        labels_by_text[text] = label
    paths = [root + name for name in listing.names]
    return ImageList(listing, paths, [labels_by_text[text] for text in listing.labels])
