"""The fused crop against the transforms' own operations, which are tested against Pillow."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

import trainer
from tests.support.kernels import assert_close, install_guards
from tests.support.training import (
    LINEAR_RECIPE,
    assert_same_run,
    copy_without_last_checkpoint,
    write_recipe,
)
from trainer.data.partners import PARTNER_PREFIX
from trainer.data.transforms import (
    AlternatingFlip,
    ColorJitter,
    DatasetStatistics,
    MixUp,
    Normalize,
    RandomFlip,
    RandomResizedCrop,
    Scale,
    TransformPipeline,
)
from trainer.engines.tensorflow.rewrites.resized_crop import FusedCropPipeline, fuse_resized_crop
from trainer.tasks.objective import SupervisedObjective

CASES = {
    "usual": ((17, 23, 3), "uint8", [RandomResizedCrop(12), RandomFlip(), Normalize()]),
    "enlarged": (
        (5, 4, 1),
        "uint8",
        [RandomResizedCrop(19), Normalize(), Scale(-2), AlternatingFlip()],
    ),
    "one pixel": ((30, 9, 3), "uint8", [RandomResizedCrop(1)]),
    "many channels": ((8, 11, 19), "float32", [RandomResizedCrop(), RandomFlip(), RandomFlip()]),
    "two crops": (
        (14, 14, 3),
        "uint8",
        [RandomFlip(), RandomResizedCrop(9), ColorJitter(0.4), RandomResizedCrop(6), Normalize()],
    ),
    "mixed": ((9, 9, 3), "uint8", [RandomResizedCrop(7), RandomFlip(), MixUp(), Normalize()]),
}


def apply_pipeline(pipeline, images, random_values):
    if not pipeline.mixes_targets:
        return pipeline(images, random_values)
    batch = {"image": images, "random_values": random_values, "label": tf.eye(len(images))}
    batch |= {f"{PARTNER_PREFIX}{name}": values[::-1] for name, values in batch.items()}
    return pipeline.apply_with_targets(batch, lambda labels: labels)[0]


@pytest.mark.parametrize("name", CASES)
def test_pixels_are_equal_for_any_thread_count(name, monkeypatch):
    allocator, rng = install_guards(monkeypatch), np.random.default_rng(0)
    shape, dtype, transforms = CASES[name]
    mean, std = rng.uniform(50, 150, (2, shape[2]))
    pipeline = TransformPipeline(transforms, DatasetStatistics(np.zeros(shape), mean, std))
    images = tf.constant(rng.uniform(0, 256, (7, *shape)).astype(dtype))
    random_values = tf.constant(rng.random((7, pipeline.random_value_count), np.float32))
    first, second = (
        apply_pipeline(FusedCropPipeline(pipeline, thread_count), images, random_values)
        for thread_count in (1, 3)
    )
    assert_close(first, apply_pipeline(pipeline, images, random_values), 2e-6)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(FusedCropPipeline(pipeline, 1)(images), pipeline(images))
    allocator.assert_guards_intact()


def test_run_of_a_dense_net_uses_the_kernel_and_resumes_exactly(data, monkeypatch):
    allocator = install_guards(monkeypatch)
    recipe_path = write_recipe(
        f"{LINEAR_RECIPE}\nimport dataclasses, trainer\n"
        "transforms = [trainer.RandomResizedCrop(), trainer.RandomFlip(), trainer.Normalize()]\n"
        "recipe = dataclasses.replace(recipe, transforms=transforms, steps=4, checkpoint_every=2)"
    )
    run = trainer.run(recipe_path, out="first")
    assert not run.engine["xla"] and "resized_crop" in run.engine["rewrites"]
    allocator.assert_guards_intact()
    trainer.resume(copy_without_last_checkpoint("first", "resumed"))
    assert_same_run("first", "resumed")


def test_run_that_did_not_record_the_rewrite_keeps_its_pipeline():
    pipeline = TransformPipeline([RandomResizedCrop()], None)
    task = SimpleNamespace(objective=SupervisedObjective(pipeline=pipeline, head=None))
    assert fuse_resized_crop(task, SimpleNamespace(rewrites=["batch_norm", "winograd"])) is task
