"""MixUp and CutMix: the partners, the mixed images and targets, and runs that use them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from keras import ops

import trainer
from tests.support.recipes import log_softmax
from tests.support.training import (
    LINEAR_RECIPE,
    assert_same_run,
    read_final_weights,
    read_losses,
    read_split_arrays,
    truncate_run,
    write_recipe,
)
from trainer import CutMix, MixUp, RandomFlip, RecipeError, Scale
from trainer.data.datasets import LabelledImages
from trainer.data.partners import PairedSamples
from trainer.data.transforms import TransformPipeline
from trainer.data.transforms.mixing import sample_symmetric_beta

AUGMENTED_RECIPE = f"""{LINEAR_RECIPE}
import dataclasses, trainer
recipe = dataclasses.replace(recipe, steps=2, checkpoint_every=1, transforms=[
    trainer.RandomResizedCrop(8), trainer.RandAugment(1), trainer.ColorJitter(hue=0.1),
    trainer.Normalize(), trainer.RandomErasing(value="random"), trainer.MixUp(), trainer.CutMix(),
])
"""


def mix_black_with_white(transforms, sample_count=2000):
    """Mix black images of class 0 with white partners of class 1."""
    pipeline = TransformPipeline(transforms, None)
    rng, batch = np.random.default_rng(0), {}
    for label, prefix in enumerate(["", "partner_"]):
        batch |= {
            f"{prefix}image": np.full((sample_count, 8, 12, 1), 255 * label, np.uint8),
            f"{prefix}label": np.full(sample_count, label),
            f"{prefix}random_values": rng.random((sample_count, pipeline.random_value_count), "f"),
        }
    images, targets = pipeline.apply_with_targets(batch, lambda labels: ops.one_hot(labels, 2))
    return np.asarray(images)[..., 0], np.asarray(targets)


@pytest.mark.parametrize("alpha", [0.001, 0.2, 1, 8])
def test_shares_are_distributed_as_numpys_beta(alpha):
    rng = np.random.default_rng(0)
    actual = np.asarray(sample_symmetric_beta(alpha, rng.random((50_000, 2), np.float32)))
    expected, thresholds = rng.beta(alpha, alpha, 50_000), np.linspace(0.01, 0.99, 50)[:, None]
    actual_cdf, expected_cdf = (np.mean(values < thresholds, 1) for values in (actual, expected))
    np.testing.assert_allclose(actual_cdf, expected_cdf, atol=0.012)


@pytest.mark.parametrize("transforms", [[MixUp()], [CutMix()], [MixUp(), CutMix()]], ids=repr)
def test_target_is_mixed_by_the_partners_share_of_the_pixels(transforms):
    images, targets = mix_black_with_white([Scale(1 / 51), *transforms, Scale(1 / 5)])
    shares = images.mean((1, 2))
    assert shares.std() > 0.1
    np.testing.assert_allclose(targets, np.stack([1 - shares, shares], 1), atol=1e-5)


def test_cutmix_pastes_one_box():
    is_pasted = mix_black_with_white([CutMix()])[0] == 255
    rows, columns = is_pasted.any(2), is_pasted.any(1)
    np.testing.assert_array_equal(is_pasted, rows[:, :, None] & columns[:, None])
    assert (
        max(np.diff(axis, prepend=False, append=False).sum(1).max() for axis in (rows, columns))
        == 2
    )


def test_each_sample_gets_at_most_one_of_two_mixing_transforms():
    images, _ = mix_black_with_white([MixUp(8, p=0.5), CutMix(100)])
    is_blended, is_pasted = images.min((1, 2)) > 0, images.max((1, 2)) == 255
    assert not np.any(is_blended & is_pasted)
    np.testing.assert_allclose([is_blended.mean(), is_pasted.mean()], [0.25, 0.5], atol=0.03)


def test_separated_mixing_transforms_are_refused():
    with pytest.raises(RecipeError, match="RandomFlip separates two transforms that mix"):
        TransformPipeline([MixUp(), RandomFlip(), CutMix()], None)


def test_partner_is_another_training_record_and_depends_only_on_the_position(data):
    record_indices = np.array([3, 5, 8, 13])
    samples = PairedSamples(
        LabelledImages(data.records("train"), record_indices, trainer.Shuffled()), seed=1
    )
    batch = samples.read_indexed_samples(np.arange(200))
    expected_pairs = {(a, b) for a in record_indices for b in record_indices if a != b}
    assert set(zip(batch["image"], batch["partner_image"], strict=True)) == expected_pairs
    shard, (images, labels) = (
        samples.read_samples(np.arange(7, 10)),
        read_split_arrays(data, "train"),
    )
    np.testing.assert_array_equal(shard["partner_image"], images[batch["partner_image"][7:10]])
    np.testing.assert_array_equal(shard["partner_label"], labels[batch["partner_image"][7:10]])


def test_mixup_loss_and_update_match_numpy(data):
    recipe = trainer.load(write_recipe(LINEAR_RECIPE))
    # With so large an alpha every share is a half.
    recipe = replace(recipe, transforms=[Scale(1 / 4096), MixUp(1e12)], label_smoothing=0.2)
    run = trainer.run(recipe, steps=1)
    samples = PairedSamples(LabelledImages(data.records("train"), np.arange(25)), recipe.seed)
    batch = samples.read_samples(np.arange(8))
    images = (batch["image"] / 2 + batch["partner_image"] / 2).reshape(8, -1) / 4096
    targets = 0.02 + 0.4 * (np.eye(10)[batch["label"]] + np.eye(10)[batch["partner_label"]])
    expected_loss = -np.mean(np.sum(targets * log_softmax(np.zeros((8, 10))), 1))
    assert read_losses(run.path) == pytest.approx([expected_loss])
    errors = (0.1 - targets) / 8  # zero weights give every class a tenth
    expected = -0.1 * np.append(images.T @ errors, errors.sum(0))
    np.testing.assert_allclose(read_final_weights(run.path), expected, atol=1e-7)


def test_augmented_run_evaluates_and_resumes_exactly(data):
    run = trainer.run(write_recipe(AUGMENTED_RECIPE), out="run")
    assert trainer.evaluate("run").accuracy == run.test_accuracy
    with pytest.raises(RecipeError, match="Caffe cannot express the transform RandomResizedCrop"):
        trainer.export("run", format="caffe", out="exported")
    truncate_run(shutil.copytree("run", "resumed"), 1)
    trainer.resume("resumed")
    assert_same_run("run", "resumed")
