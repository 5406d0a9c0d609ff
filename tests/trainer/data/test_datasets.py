"""The random values that `LabelledImages` gives to augmentation."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainer import AlternatingFlip, RandomCrop, Shuffled
from trainer.data.datasets import LabelledImages
from trainer.data.transforms import TransformPipeline


def read_random_values(samples, positions):
    return samples.read_indexed_samples(positions)["random_values"]


def test_random_values_vary_by_epoch_and_depend_only_on_position(data):
    one_image = LabelledImages(data.records("train"), np.array([3]), seed=1, random_value_count=3)
    values = one_image.read_samples(np.arange(5))["random_values"]
    assert len(np.unique(values)) == 15
    last_values = one_image.read_samples(np.array([4]))["random_values"]
    np.testing.assert_array_equal(last_values[0], values[4])


@given(st.integers(1, 30), st.integers(0, 2**32 - 1), st.integers(0, 100))
def test_alternating_flip_mirrors_each_record_once_in_two_epochs(record_count, seed, start):
    pipeline = TransformPipeline([RandomCrop(), AlternatingFlip()], None)
    records = SimpleNamespace(targets=np.zeros(record_count + 5))
    non_alternating = LabelledImages(
        records, np.arange(record_count) + 5, Shuffled(), seed, pipeline.random_value_count
    )
    samples = replace(non_alternating, alternation_mask=pipeline.alternation_mask)
    positions = np.arange(4 * record_count).reshape(4, record_count)
    inputs = samples.read_indexed_samples(positions)
    values = inputs["random_values"]
    images = np.broadcast_to([[[0], [1]]], (4 * record_count, 1, 2, 1))
    is_mirrored = np.reshape(pipeline(images, values.reshape(-1, 3))[:, 0, 0], (4, record_count))
    is_mirrored_by_record = np.take_along_axis(is_mirrored, inputs["image"].argsort(1), 1)
    assert (is_mirrored_by_record[1:] + is_mirrored_by_record[:-1] == 1).all()
    assert (values[..., :2] == read_random_values(non_alternating, positions)[..., :2]).all()
    resumed_values = read_random_values(samples, positions.ravel()[start % record_count :])
    assert (resumed_values == values.reshape(-1, 3)[start % record_count :]).all()


def test_seed_selects_the_records_mirrored_in_the_first_epoch():
    records, indices = SimpleNamespace(targets=np.zeros(4_000)), np.arange(4_000)
    samples = LabelledImages(records, indices, random_value_count=1, alternation_mask=(True,))
    first_mask, second_mask = (
        read_random_values(replace(samples, seed=seed), indices) < 0.5 for seed in (0, 1)
    )
    fractions = [first_mask.mean(), (first_mask & second_mask).mean()]
    assert fractions == pytest.approx([0.5, 0.25], abs=0.03)
