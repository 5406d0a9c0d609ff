"""Runs a `RandomResizedCrop`, and the flip and normalization after it, as one kernel."""

import itertools
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from trainer.data import transforms
from trainer.data.transforms import Tensor, TransformFunction, TransformPipeline
from trainer.data.transforms.resized_crop import compute_filter_taps
from trainer.runs.schema import EngineConfig
from trainer.tasks.base import Task
from trainer.tasks.objective import has_resized_crop

# Exact types, since a subclass may compute something else.
_FLIP_TYPES = (transforms.RandomFlip, transforms.AlternatingFlip)
_AFFINE_TYPES = (transforms.Normalize, transforms.Scale)


def fuse_resized_crop(task: Task, config: EngineConfig) -> Task:
    """Return `task` with a `FusedCropPipeline`, if it has a crop and `config` has the rewrite."""
    if "resized_crop" not in config.rewrites or not has_resized_crop(task.objective):
        return task
    objective: Any = task.objective
    pipeline = FusedCropPipeline(objective.pipeline, config.threads)
    return replace(task, objective=replace(objective, pipeline=pipeline))


class FusedCropPipeline(TransformPipeline):
    """Equals `pipeline` up to rounding in training, and exactly in evaluation."""

    def __init__(self, pipeline: TransformPipeline, thread_count: int) -> None:
        super().__init__(pipeline.transforms, pipeline.statistics)
        self._thread_count = thread_count

    def _apply_stages(self, stages: slice, images: Tensor, random_values: Tensor | None) -> Tensor:
        types = list(map(type, self.transforms))
        start, stop, _ = stages.indices(len(types))
        if random_values is None or transforms.RandomResizedCrop not in types[start:stop]:
            return super()._apply_stages(stages, images, random_values)
        crop_index = types.index(transforms.RandomResizedCrop, start)
        if crop_index > start or images.dtype != tf.uint8:
            images = super()._apply_stages(slice(start, crop_index), images, random_values)
        fused_indices = list(
            itertools.takewhile(
                lambda index: types[index] in _FLIP_TYPES + _AFFINE_TYPES,
                range(crop_index + 1, stop),
            )
        )
        images = self._resample_images(crop_index, fused_indices, images, random_values)
        remaining_stages = slice(crop_index + 1 + len(fused_indices), stop)
        return self._apply_stages(remaining_stages, images, random_values)

    def _resample_images(
        self, crop_index: int, fused_indices: list[int], images: Tensor, random_values: Tensor
    ) -> Tensor:
        crop: Any = self.transforms[crop_index]
        image_count, height, width, channel_count = images.shape
        output_height, output_width = crop.get_output_size(height, width)
        box = crop.sample_box(height, width, random_values[:, self._columns[crop_index]])
        rows = compute_filter_taps(box[0], box[2], height, output_height)
        columns: tuple[Tensor, ...] = compute_filter_taps(box[1], box[3], width, output_width)
        # A flip is applied to the filter, and an affine function to the pixel values 0 and 1.
        levels = np.arange(2.0)[:, None]
        for index in fused_indices:
            apply_transform, values = self.stages[index][0], random_values[:, self._columns[index]]
            if type(self.transforms[index]) in _AFFINE_TYPES:
                levels = apply_transform(levels, None)
            else:
                columns = tuple(_flip_taps(apply_transform, x, values) for x in columns)
        resample = partial(_call_kernel, levels[1] - levels[0], levels[0], self._thread_count)
        outputs = tf.numpy_function(resample, [images, *rows, *columns], tf.float32, stateful=False)
        outputs.set_shape((image_count, output_height, output_width, channel_count))
        return outputs


def _flip_taps(apply_flip: TransformFunction, taps: Tensor, random_values: Tensor) -> Tensor:
    """Flip `taps` (tap, N, W) as images of one row, with one channel for each tap."""
    flipped = apply_flip(tf.transpose(taps, (1, 2, 0))[:, None], random_values)
    return tf.transpose(flipped[:, 0], (2, 0, 1))


def _call_kernel(scale: Any, offset: Any, thread_count: int, images: Any, *taps: Any) -> Any:
    from trainer.kernels.resampling import resample_images  # it loads Numba

    return resample_images(images, taps[:2], taps[2:], scale, offset, thread_count)
