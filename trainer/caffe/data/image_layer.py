"""The Data and ImageData layers: batches of images, with `transform_param` applied."""

from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from datatools.errors import DataError
from datatools.formats import binaryproto
from trainer.caffe.data.images import Images, LazyImages
from trainer.caffe.net.blobs import Shape, Tensor, format_shape
from trainer.caffe.proto import text_parser
from trainer.caffe.proto.net_pb2 import Layer, Transform
from trainer.data import rng
from trainer.data.datasets import Arrays
from trainer.data.samplers import Indices, Sampler
from trainer.data.transforms import RandomCrop, RandomFlip
from trainer.errors import RecipeError

_RANDOM_VALUE_COUNT = 3  # per image: the crop's top and left, and whether to mirror


class ImageLayer:
    """A `DataLayer` whose tops are images and, optionally, their labels.

    Args:
        layer: The layer's definition.
        records: The images and labels.
        batch_size: The number of images in a batch.
        training: Whether crops are random. Otherwise they are centered.
        seed: The seed of the order, the crops and the mirroring.
        sampler: Maps positions to record indices.
        start_position: The number of records to skip at the start.

    Raises:
        RecipeError: The layer's settings are invalid, or do not match the images.
    """

    def __init__(
        self,
        layer: Layer,
        records: Images,
        batch_size: int,
        training: bool,
        seed: int,
        sampler: Sampler,
        start_position: int = 0,
    ) -> None:
        self.records, self.batch_size, self._training = records, batch_size, training
        self._seed, self._sampler, self._start_position = seed, sampler, start_position
        self._purpose, self._transform = f"data {layer.name}", layer.transform_param
        height, width, channel_count = records.shape
        crop_size = self._transform.crop_size
        if not batch_size:
            raise RecipeError("batch_size=0 must be at least 1")
        if layer.bottom or not 1 <= len(layer.top) <= 2:
            raise RecipeError(
                f"expected no bottom and 1 or 2 tops, but got bottom={list(layer.bottom)} and "
                f"top={list(layer.top)}"
            )
        if crop_size > min(height, width):
            raise RecipeError(f"crop_size={crop_size} exceeds the image size, {height}x{width}")
        image_shape = (batch_size, channel_count, crop_size or height, crop_size or width)
        self.top_shapes: list[Shape] = [image_shape, (batch_size,)][: len(layer.top)]
        if self._transform.force_color and self._transform.force_gray:
            raise RecipeError("force_color=true cannot be combined with force_gray=true")
        self.mean = _read_mean(self._transform, (channel_count, height, width))

    @property
    def record_count(self) -> int:
        return len(self.records)

    @property
    def fingerprint(self) -> str:
        return self.records.fingerprint

    def read_batches(self, batch_indices: Indices) -> Arrays:
        positions = (batch_indices[:, None] * self.batch_size + np.arange(self.batch_size)).ravel()
        indices = self._sampler(positions + self._start_position, len(self.records), self._seed)
        arrays: Arrays = {"label": self.records.labels[indices]}
        if self._transform.mirror or self._transform.crop_size:
            arrays["random_values"] = rng.generate_uniform(
                self._seed, self._purpose, positions[:, None], np.arange(_RANDOM_VALUE_COUNT)
            )
        if isinstance(self.records, LazyImages):
            random_values = arrays.get("random_values", [None] * len(indices))
            arrays["image"] = np.stack(
                [
                    self._load_cropped_image(self.records, index, values)
                    for index, values in zip(indices.tolist(), random_values, strict=True)
                ]
            )
        else:
            arrays["image"] = self.records.images(indices)
        return {
            name: array.reshape(len(batch_indices), self.batch_size, *array.shape[1:])
            for name, array in arrays.items()
        }

    def _load_cropped_image(
        self, records: LazyImages, index: int, random_values: Any
    ) -> NDArray[Any]:
        """Images of different sizes cannot be stacked, so these are cropped before the step."""
        image, expected_shape = records.load_image(index), records.shape
        original_shape = image.shape
        if (crop_size := self._transform.crop_size) and not self._transform.mean_file:
            margins = np.maximum(np.array(image.shape[:2]) - crop_size, 0)
            if self._training:
                top, left = (random_values[:2] * (margins + 1)).astype(int)
            else:
                top, left = margins // 2
            image = image[top : top + crop_size, left : left + crop_size]
            expected_shape = (crop_size, crop_size, expected_shape[2])
        if image.shape != expected_shape:
            raise DataError(
                f"{records.describe_image(index)} has shape {format_shape(original_shape)}, but "
                f"the net expects {format_shape(expected_shape)}"
            )
        return image

    def compute_tops(self, arrays: dict[str, Tensor]) -> list[Tensor]:
        transform, x = self._transform, ops.cast(arrays["image"], "float32")
        if self.mean is not None:
            x = x - self.mean
        if transform.crop_size and tuple(x.shape[1:3]) != (transform.crop_size,) * 2:
            random_values = arrays["random_values"] if self._training else None
            x = RandomCrop(transform.crop_size).apply(x, random_values)
        if transform.mirror:  # in the TEST phase too, as in Caffe
            x = RandomFlip().apply(x, arrays["random_values"][:, 2:])
        return [x * transform.scale, ops.cast(arrays["label"], "float32")][: len(self.top_shapes)]


def _read_mean(transform: Transform, chw_shape: Shape) -> NDArray[Any] | None:
    """Return the `mean_file` as H, W, C, or else the `mean_value` array, or else None."""
    mean_values = list(transform.mean_value)
    if transform.mean_file:
        if mean_values:
            raise RecipeError(
                f'mean_file="{transform.mean_file}" cannot be combined with mean_value'
            )
        mean = binaryproto.read_mean(text_parser.require_file(transform.mean_file))
        if mean.shape != chw_shape:
            raise RecipeError(
                f'mean_file="{transform.mean_file}" has shape {format_shape(mean.shape)}, but the '
                f"images have shape {format_shape(chw_shape)}"
            )
        return np.ascontiguousarray(mean.transpose(1, 2, 0))
    if len(mean_values) not in (0, 1, chw_shape[0]):
        raise RecipeError(
            f"expected one mean_value, or one for each channel ({chw_shape[0]}), but got "
            f"{len(mean_values)}"
        )
    return np.array(mean_values, np.float32) if mean_values else None
