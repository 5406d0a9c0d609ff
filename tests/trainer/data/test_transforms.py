"""The built-in transforms, compared with NumPy."""

import numpy as np
import pytest

from tests.support.training import read_split_arrays
from trainer import (
    AlternatingFlip,
    ColorJitter,
    CutMix,
    MixUp,
    Normalize,
    RandAugment,
    RandomCrop,
    RandomErasing,
    RandomFlip,
    RandomResizedCrop,
    RecipeError,
    Scale,
    SubtractMean,
)
from trainer.config.overrides import describe_as_json
from trainer.data.transforms import DatasetStatistics, TransformPipeline, deserialize_transform


def create_pipeline(transforms, dataset):
    return TransformPipeline(transforms, DatasetStatistics.from_dataset(dataset))


def test_mean_scale_crop_and_flip_match_numpy(data):
    images = read_split_arrays(data, "train")[0]
    pipeline = create_pipeline(
        [SubtractMean(), Scale(0.5), RandomCrop(padding=4), RandomFlip()], data
    )
    centred = (images - images.mean(0)) * 0.5
    np.testing.assert_allclose(pipeline(images), centred, atol=1e-4)
    padded = np.pad(centred, [(0, 0), (4, 4), (4, 4), (0, 0)])
    max_value = 1 - 2**-23
    random_values = np.array([[0, max_value, 0.7], [max_value, 0.35, 0.2]], np.float32)
    expected = [padded[0, :32, 8:], padded[1, 8:, 3:35][:, ::-1]]
    np.testing.assert_allclose(pipeline(images[:2], random_values), expected, atol=1e-4)


def test_normalize_and_centre_crop_match_numpy(data):
    images = read_split_arrays(data, "train")[0]
    expected = (images - images.mean((0, 1, 2))) / images.std((0, 1, 2))
    pipeline = create_pipeline([RandomCrop(size=27), Normalize()], data)
    np.testing.assert_allclose(pipeline(images), expected[:, 2:29, 2:29], atol=1e-5)


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        ([Scale(2), SubtractMean()], "must come first"),
        ([Scale(2), Normalize()], "must come earlier"),
        ([RandomCrop(size=40)], "cannot crop 40x40 from images of 32x32"),
    ],
)
def test_invalid_pipeline_raises_recipe_error(data, transforms, message):
    with pytest.raises(RecipeError, match=message):
        create_pipeline(transforms, data)(read_split_arrays(data, "test")[0])


@pytest.mark.parametrize(
    "transform",
    [
        Scale(2),
        SubtractMean(),
        Normalize(),
        RandomFlip(),
        AlternatingFlip(),
        RandomCrop(padding=2, padding_mode="reflect"),
        RandomCrop(size=27),
        ColorJitter(0.2, 0.2),
        ColorJitter(0.2, 0.2, 0.2, 0.1),
        RandomResizedCrop(),
        RandomResizedCrop(20),
        RandomErasing(value=(1, 2, 3)),
        RandAugment(),
        MixUp(),
        CutMix(),
    ],
    ids=repr,
)
def test_builtin_transform_is_registered_and_declares_its_evaluation_behaviour(data, transform):
    assert deserialize_transform(describe_as_json(transform)) == transform
    images = read_split_arrays(data, "test")[0]
    is_identity = np.array_equal(create_pipeline([transform], data)(images), images)
    assert transform.is_identity_in_evaluation == is_identity
