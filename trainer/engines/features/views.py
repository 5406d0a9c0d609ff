"""A fixed set of augmented views of each image, which depend only on the image's pixels."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from datatools.storage.dataset import Records
from trainer.data import rng
from trainer.data.samplers import Indices
from trainer.data.transforms import TransformPipeline


@dataclass(frozen=True)
class ViewReader:
    """An `InputReader`. View 0 is the image as in evaluation, and later ones are augmented.

    A view is independent of the run's seed and of the record's index, so other runs and larger
    data sets find its features in the cache.
    """

    records: Records
    pipeline: TransformPipeline

    def __call__(self, record_indices: Indices, view_indices: Indices) -> NDArray[Any]:
        images = self.records.images(record_indices)
        if not self.pipeline.stages:
            return images
        return np.stack(list(map(self._create_view, images, view_indices, strict=True)))

    def _create_view(self, image: NDArray[Any], view_index: int) -> NDArray[np.float32]:
        random_values = None
        if view_index:
            columns = np.arange(self.pipeline.random_value_count)
            values = rng.generate_uniform(zlib.crc32(image.tobytes()), "views", view_index, columns)
            # Below 0.5 an AlternatingFlip mirrors the image, which view 0 does not.
            values[list(self.pipeline.alternation_mask)] = 0.25 if view_index % 2 else 0.75
            random_values = ops.convert_to_tensor(values[None])
        view: NDArray[np.float32] = ops.convert_to_numpy(self.pipeline(image[None], random_values))
        return view[0]  # type: ignore[no-any-return]
