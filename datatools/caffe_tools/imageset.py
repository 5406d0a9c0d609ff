"""`convert_imageset`."""

import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from datatools.caffe_tools import databases
from datatools.caffe_tools.listfile import ADVICE, ImageList, read_image_list
from datatools.conversion import stratification
from datatools.core import keys
from datatools.errors import ContentError, DataError
from datatools.formats import datum
from datatools.images import decoding, encoding, file_io, resize
from datatools.images.resize import LumaWeights, Size
from datatools.sources.jobs import compute_job_size, estimate_file_size
from datatools.utils.environment import StrPath
from datatools.utils.formatting import format_chw_as_hwc
from datatools.utils.process_pool import ProcessPool
from datatools.utils.progress import Progress

_FORMATS_BY_ENCODE_TYPE: dict[str, encoding.ImageFormat] = {
    "png": "PNG",
    "jpg": "JPEG",
    "jpeg": "JPEG",
}
_OPENCV_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")
# Caffe's gray for a PNG file is libpng's, which rounds down.
_LIBPNG_LUMA: LumaWeights = (19594, 38468, 7474, 0)

Shape = tuple[int, ...]


@dataclass(frozen=True)
class _RecordEncoder:
    gray: bool
    size: Size | None
    encoded: bool
    image_format: encoding.ImageFormat | None

    def __call__(
        self, job: list[tuple[str, int]]
    ) -> tuple[list[bytes], list[Shape], ContentError | None]:
        """Encode paths and labels until one fails. Return values, C, H, W shapes and the error."""
        values: list[bytes] = []
        shapes: list[Shape] = []
        for path, label in job:
            try:
                value, shape = self._encode_record(file_io.read_file(path), label)
            except ContentError as error:
                return values, shapes, error
            values.append(value)
            shapes.append(shape)
        return values, shapes, None

    def _encode_record(self, content: bytes, label: int) -> tuple[bytes, Shape]:
        decoded = decoding.decode_image(
            content, target_size=self.size, prefer_gray=self.gray, drop_alpha=True
        )
        image = decoded.pixels
        if self.gray:
            image = resize.to_gray(image, _LIBPNG_LUMA if decoded.format == "PNG" else resize.BT601)
        if self.size:
            image = resize.resize_image(image, self.size, "squash")
        is_reusable = (
            image is decoded.pixels and decoded.is_verbatim and decoded.format in _OPENCV_FORMATS
        )
        image = image if self.gray else resize.to_rgb(image)
        stored_pixels = image.transpose(2, 0, 1)[::-1]
        if not self.encoded:
            return datum.encode_image(stored_pixels, label), stored_pixels.shape
        if self.image_format or not is_reusable:
            image_format = self.image_format or ("JPEG" if decoded.format == "JPEG" else "PNG")
            content = encoding.encode_image(image, image_format)
        return datum.encode_files([content], np.array([label]))[0], stored_pixels.shape


def convert_imageset(
    root: StrPath,
    listfile: StrPath,
    db: StrPath,
    *,
    gray: bool = False,
    shuffle: bool = False,
    backend: str = "lmdb",
    resize_width: int = 0,
    resize_height: int = 0,
    check_size: bool = False,
    encoded: bool = False,
    encode_type: str = "",
) -> int:
    """Store the images of a list in a new LMDB. The keyword arguments are Caffe's flags.

    Args:
        root: The prefix of each path in the list.
        listfile: A text file with a path and an integer label on each line.
        db: The output path, which must not exist.
        gray: Whether to store one channel.
        shuffle: Whether to store the records in a fixed pseudorandom order.
        backend: Must be "lmdb".
        resize_width: The stored width, or 0 to keep each image's size.
        resize_height: The stored height, or 0 to keep each image's size.
        check_size: Whether images of different shapes are an error.
        encoded: Whether to store image files instead of raw pixels.
        encode_type: "png" or "jpg", to encode every image in that format.

    Returns:
        The number of records.

    Raises:
        DataError: A flag, a line or an image is invalid, or `db` exists.
    """
    size = (resize_height, resize_width) if resize_height or resize_width else None
    if size:
        if not all(size):
            raise DataError("--resize_height and --resize_width act only together; pass both")
        resize.validate_size(size)
    image_format = _FORMATS_BY_ENCODE_TYPE.get(encode_type.lower().lstrip("."))
    if encode_type and not image_format:
        raise DataError(f'--encode_type must be png or jpg, not "{encode_type}"')
    encoder = _RecordEncoder(gray, size, encoded or bool(image_format), image_format)
    image_list = read_image_list(Path(listfile), os.fspath(root))
    with ProcessPool() as pool:
        chunks = _iterate_chunks(Path(listfile), image_list, encoder, pool, shuffle, check_size)
        return databases.write_databases({Path(db): chunks}, backend)


def _iterate_chunks(
    listfile: Path,
    image_list: ImageList,
    encoder: _RecordEncoder,
    pool: ProcessPool,
    shuffle: bool,
    check_size: bool,
) -> Iterator[databases.RecordChunk]:
    listing, paths = image_list.listing, image_list.paths
    order = list(range(len(paths)))
    if shuffle:
        order.sort(key=lambda row: stratification.compute_seeded_rank(0, b"%d" % row))
    # Caffe numbers its keys by line, so an empty line leaves a gap.
    indices = iter(range(len(order)) if shuffle else (line - 1 for line in listing.line_numbers))
    file_bytes = estimate_file_size(paths)
    # Without a size to resize to, allow for the usual compression of a photograph.
    job_size = compute_job_size(
        3 * math.prod(encoder.size) if encoder.size else 4 * file_bytes, file_bytes
    )
    jobs = (order[start : start + job_size] for start in range(0, len(order), job_size))
    tasks = ((rows, [(paths[row], image_list.labels[row]) for row in rows]) for rows in jobs)
    expected_shape: Shape | None = None
    with Progress(listfile.name, len(order), " records") as progress:
        for rows, (values, shapes, error) in pool.map(encoder, tasks, len(order) // job_size + 1):
            error_index = len(values)
            expected_shape = expected_shape or next(iter(shapes), None)
            if check_size and expected_shape and set(shapes) - {expected_shape}:
                error_index = next(
                    index for index, shape in enumerate(shapes) if shape != expected_shape
                )
                actual, expected = map(format_chw_as_hwc, (shapes[error_index], expected_shape))
                reason = f"is {actual}, but {paths[order[0]]} is {expected}"
                error = ContentError("the image", reason)
            if error:
                row = rows[error_index]
                location = f"{listfile} line {listing.line_numbers[row]}: {paths[row]}"
                raise DataError(f"{error.format_message(location)}. {ADVICE}")
            names = (listing.names[row].encode() for row in rows)
            key_indices = itertools.islice(indices, len(rows))
            yield list(map(keys.build_key, key_indices, names, strict=True)), values
            progress.advance(len(rows))
