"""Random access to the images of Caffe's data layers, as H, W, C in the stored channel order."""

import hashlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datatools.caffe_tools.listfile import read_image_list
from datatools.core.keys import format_key
from datatools.errors import ContentError, DataError
from datatools.formats.lmdb_reader import MixedShapesError, open_lmdb
from datatools.images import decoding, file_io, resize
from datatools.storage import dataset
from trainer.caffe.proto.net_pb2 import ImageData, Transform

Array = NDArray[Any]


class LazyImages:
    """Images that are decoded on demand, and may differ in size. Small sets are cached.

    Args:
        load_image: Returns the pixels of the image at an index.
        describe_image: Names the image at an index, for messages.
        labels: One label for each image.
        fingerprint: A digest that identifies the data.
    """

    def __init__(
        self,
        load_image: Callable[[int], Array],
        describe_image: Callable[[int], str],
        labels: Sequence[int],
        fingerprint: str,
    ) -> None:
        first_image = load_image(0)
        self.shape, self.fingerprint = first_image.shape, fingerprint
        self.labels = np.array(labels, np.int32)
        self.describe_image = describe_image
        fits_in_memory = first_image.nbytes * len(labels) <= dataset.MEMORY_LIMIT
        self.load_image = lru_cache(len(labels) if fits_in_memory else 0)(load_image)

    def __len__(self) -> int:
        return len(self.labels)


Images = dataset.Records | LazyImages


def open_lmdb_images(path: Path, transform: Transform) -> Images:
    """Open the LMDB of a Data layer.

    Args:
        path: The database.
        transform: The layer's `transform_param`.

    Raises:
        DataError: The database is invalid, or has images of several sizes and no crop.
    """
    reader = open_lmdb(path)
    if not reader.read_first_record().is_encoded:
        try:
            return dataset.Records(path, None)
        except MixedShapesError:
            if not transform.crop_size or transform.mean_file:  # no crop gives them one size
                raise
    keys, labels, digest = [], [], hashlib.sha256()
    for key, value, label in reader.iterate_labeled_items():
        keys.append(key)
        labels.append(label)
        digest.update(value)
    forces_channels = transform.force_color or transform.force_gray

    def load_image(index: int) -> Array:
        record = reader.read_record(keys[index])
        image = record.pixels.transpose(1, 2, 0)
        if forces_channels and record.is_encoded:
            return _to_bgr_or_gray(image[..., ::-1], is_color=transform.force_color)
        return image

    def describe_image(index: int) -> str:
        return f"record {format_key(keys[index])} of {path}"

    return LazyImages(load_image, describe_image, labels, digest.hexdigest())


def open_list_images(list_path: Path, root: str, settings: ImageData) -> LazyImages:
    """Open the list of an ImageData layer.

    Args:
        list_path: A file with a name and a label on each line.
        root: The prefix of each name.
        settings: The layer's `image_data_param`.

    Raises:
        DataError: The list is invalid, or names a file that does not exist.
    """
    image_list = read_image_list(list_path, root)
    paths, labels = image_list.paths, image_list.labels
    digest = hashlib.sha256(repr(labels).encode())
    for path in paths:
        if not (actual_path := file_io.locate_file(path)):
            raise DataError(f"{list_path} lists {path}, which does not exist")
        digest.update(b"%d," % Path(actual_path).stat().st_size)

    def load_image(index: int) -> Array:
        try:
            pixels = decode_image(file_io.read_file(paths[index]), is_color=settings.is_color)
        except ContentError as error:
            raise DataError(error.format_message(paths[index])) from None
        image = _to_bgr_or_gray(pixels, is_color=settings.is_color)
        if settings.new_height:
            return resize_bilinear(image, settings.new_height, settings.new_width)
        return image

    return LazyImages(load_image, paths.__getitem__, labels, digest.hexdigest())


def decode_image(content: bytes, *, is_color: bool) -> Array:
    """Decode an image file as Caffe does, to H, W, C pixels that are gray or RGB."""
    return decoding.decode_image(content, prefer_gray=not is_color, drop_alpha=True).pixels


def _to_bgr_or_gray(image: Array, *, is_color: bool) -> Array:
    return resize.to_rgb(image)[..., ::-1] if is_color else resize.to_gray(image)


def resize_bilinear(image: Array, height: int, width: int) -> Array:
    """Resize H, W, C pixels without antialiasing, as OpenCV does in Caffe's ImageData layer."""
    box = (0, 0, image.shape[1], image.shape[0])
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in image.transpose(2, 0, 1))
    resized = [
        plane.transform((width, height), Image.Transform.EXTENT, box, Image.Resampling.BILINEAR)
        for plane in planes
    ]
    return np.asarray(np.rint(np.stack(list(map(np.asarray, resized)), -1)), np.uint8)
