"""Turns the files or arrays of `predict` and `embed` into batches of the model's input."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from datatools.core.error_policy import ErrorPolicy
from datatools.core.manifest import Channels
from datatools.core.records import require_channel_order
from datatools.errors import ContentError, DataError
from datatools.sources.file_listing import iterate_files
from datatools.storage.preprocessor import Preprocessor
from datatools.utils import filesystem
from datatools.utils.environment import StrPath
from datatools.utils.log import get_logger
from datatools.utils.process_pool import ProcessPool
from datatools.utils.progress import Progress

if TYPE_CHECKING:
    from trainer.inference.classifier import Classifier, Outputs

logger = get_logger(__name__)

Images = StrPath | Iterable[StrPath] | NDArray[Any] | list[NDArray[Any]]

InputBatch = tuple[Sequence[str | None], NDArray[Any]]
"""The path of each image, or None for an array; and their N, H, W, C pixels."""


class ImageInputs:
    """Image files or arrays. Paths are checked at once, before the slow load of a model.

    Args:
        images: Files and directories, or gray or RGB arrays from 0 to 255.
        skip_bad: Whether to skip the files that cannot be read.

    Raises:
        DataError: `images` is none of those, or a path does not exist.
    """

    def __init__(self, images: Images, skip_bad: bool) -> None:
        if not isinstance(images, os.PathLike | Iterable):
            raise DataError(f"images must be paths or NumPy arrays, not a {type(images).__name__}")
        self._inputs: Any = [images] if isinstance(images, str | os.PathLike) else images
        self._paths, self._skip_bad = None, skip_bad
        if not isinstance(self._inputs, np.ndarray):
            self._inputs = list(self._inputs)
            if all(isinstance(item, str | os.PathLike) for item in self._inputs):
                self._paths = expand_paths(self._inputs)

    def estimate_count(self) -> int:
        """Return the number of images, counting an array of under three axes as one."""
        is_one_array = isinstance(self._inputs, np.ndarray) and self._inputs.ndim < 3
        return 1 if is_one_array else len(self._paths or self._inputs)

    def compute_outputs(
        self, classifier: Classifier
    ) -> Iterator[tuple[Sequence[str | None], Outputs]]:
        """Yield the paths of each batch, with None for an array, and the outputs of `classifier`.

        Raises:
            DataError: An image cannot be read or preprocessed.
        """
        preprocessor = get_input_preprocessor(classifier, for_files=self._paths is not None)
        batch_size = classifier.batch_size
        if self._paths is None:
            arrays = to_image_list(self._inputs, classifier)
            image_count = len(arrays)
            batches = preprocess_array_batches(arrays, preprocessor, batch_size)
        else:
            image_count, error_policy = len(self._paths), ErrorPolicy(self._skip_bad)
            batches = read_file_batches(self._paths, preprocessor, batch_size, error_policy)
        use_compiled = classifier.should_compile(image_count)
        with Progress("images", image_count, " images") as progress:
            for paths, pixels in batches:
                yield paths, classifier.compute_outputs(pixels, use_compiled=use_compiled)
                progress.advance(len(paths))


def get_input_preprocessor(classifier: Classifier, *, for_files: bool) -> Preprocessor:
    """Return the preprocessor from an image file or array to the model's input.

    Raises:
        DataError: The model's channel order is unknown, or it cannot take image files.
    """
    channel_count = classifier.shape[2]
    channels: Channels = None
    if channel_count in (1, 3) and classifier.dtype == "uint8":
        require_channel_order(classifier.channels, channel_count, "the model")
        channels = "gray" if channel_count == 1 else classifier.channels
    elif for_files:
        raise DataError(
            f"the model takes {channel_count} channels of {classifier.dtype}, which an image file "
            "cannot supply, so it takes only arrays"
        )
    size = None if classifier.takes_any_size else classifier.preprocessing.size
    return replace(classifier.preprocessing, channels=channels, size=size)


def expand_paths(input_paths: Sequence[StrPath]) -> list[str]:
    """Replace each directory by the files in it, at any depth.

    Raises:
        DataError: A path does not exist, or there are no files.
    """
    file_paths: list[str] = []
    for path in (Path(name).expanduser() for name in input_paths):
        if not filesystem.path_exists(path):
            raise DataError(f"{path} does not exist")
        file_paths += iterate_files(path) if path.is_dir() else [str(path)]
    if not file_paths:
        location = ", ".join(map(str, input_paths)) or "an empty list"
        raise DataError(f"there are no files in {location}")
    return file_paths


def read_file_batches(
    paths: list[str], preprocessor: Preprocessor, batch_size: int, error_policy: ErrorPolicy
) -> Iterator[InputBatch]:
    """Decode and preprocess image files in a process pool, and yield them in order.

    Raises:
        DataError: A file cannot be read, and `error_policy` does not skip it.
    """
    path_batches = (paths[start : start + batch_size] for start in range(0, len(paths), batch_size))
    jobs = ((batch_paths, batch_paths) for batch_paths in path_batches)
    preprocess: Any = partial(
        preprocessor.preprocess_batch, channel_order=None, reference_batch=None
    )
    with ProcessPool() as pool:
        for batch_paths, batch in pool.map(preprocess, jobs, len(paths) // batch_size + 1):
            for index, error in batch.errors.items():
                error_policy.handle_error(error.format_message(batch_paths[index]))
            valid_paths = [
                path for index, path in enumerate(batch_paths) if index not in batch.errors
            ]
            if valid_paths:
                yield valid_paths, batch.pixels.transpose(0, 2, 3, 1)
    if error_policy.skipped_count:
        logger.info(f"skipped {error_policy.skipped_count:,} of {len(paths):,} files")


def to_image_list(arrays: Any, classifier: Classifier) -> list[NDArray[Any]]:
    """Convert one image, a batch or a list of images to H, W, C arrays of the model's dtype.

    Raises:
        DataError: An array is not an image, or its values do not fit the dtype.
    """
    height, width, channel_count = classifier.shape
    valid_channel_counts = (1, 3, channel_count)
    if isinstance(arrays, np.ndarray):
        is_flattened_batch = arrays.ndim == 2 and arrays.shape[1] == height * width * channel_count
        if (arrays.ndim == 2 and not is_flattened_batch) or (
            arrays.ndim == 3 and arrays.shape[2] in valid_channel_counts
        ):
            arrays = [arrays]
        elif arrays.ndim != 4 and (*arrays.shape[1:], 1) != classifier.shape:
            raise _make_shape_error(arrays.shape)
    for image in map(np.asarray, arrays):
        if (
            image.ndim not in (2, 3)
            or np.atleast_3d(image).shape[2] not in valid_channel_counts
            or not image.size
        ):
            raise _make_shape_error(image.shape)
        if classifier.dtype == "uint8" and not (image == image.clip(0, 255).round()).all():
            raise DataError(
                "arrays must hold integer pixel values from 0 to 255; the model scales them itself"
            )
    return [np.atleast_3d(image).astype(classifier.dtype, copy=False) for image in arrays]


def preprocess_array_batches(
    images: list[NDArray[Any]], preprocessor: Preprocessor, batch_size: int
) -> Iterator[InputBatch]:
    """Resize gray or RGB arrays, and yield them in batches in the model's channel order.

    Raises:
        DataError: An image cannot be resized to the model's input.
    """
    for start in range(0, len(images), batch_size):
        batch = images[start : start + batch_size]
        try:
            pixels = np.stack([preprocessor.preprocess_array(image) for image in batch])
        except ContentError as error:
            raise DataError(error.format_message("an array in `images`")) from None
        yield [None] * len(pixels), pixels[..., ::-1] if preprocessor.channels == "bgr" else pixels


def _make_shape_error(shape: tuple[int, ...]) -> DataError:
    return DataError(
        f"an array of shape {shape} is not an image of H, W or of H, W, C with 1 or 3 channels, "
        "nor a batch of such images"
    )
