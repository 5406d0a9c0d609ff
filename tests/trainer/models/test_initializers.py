"""The `Whitening` and `Identity` initializers, compared with NumPy."""

import numpy as np
import pytest
from keras import layers

import trainer
from tests.support.recipes import create_dense_head_recipe
from tests.support.training import read_split_arrays
from trainer import Identity, RecipeError, Whitening
from trainer.experiments.recipe_task import build_recipe_task


@pytest.mark.parametrize(("filter_count", "stride"), [(24, 1), (6, 2)])
def test_whitening_gives_principal_directions_unit_second_moments(data, filter_count, stride):
    layer = layers.Conv2D(filter_count, 2, stride, use_bias=False, trainable=False)
    recipe = create_dense_head_recipe(layer, initializers=[Whitening(epsilon=0.25)])
    build_recipe_task(recipe, data)
    images = read_split_arrays(data, "train")[0] / 64
    offsets = range(0, 31, stride)
    patches = np.array([images[:, y : y + 2, x : x + 2] for y in offsets for x in offsets])
    patches = patches.reshape(-1, 12)
    eigenvalues = np.linalg.svd(patches, compute_uv=False)[: filter_count // 2] ** 2 / len(patches)
    outputs = layer(images).numpy().reshape(-1, filter_count).astype(float)
    first_half, second_half = np.split(outputs, 2, 1)
    expected = np.diag(eigenvalues / (eigenvalues + 0.25))
    np.testing.assert_allclose(first_half.T @ first_half / len(first_half), expected, atol=1e-4)
    np.testing.assert_allclose(second_half, -first_half, atol=1e-5)


def test_initializer_samples_exclude_held_out_images(data):
    class ImageRecorder(trainer.Initializer):
        def apply(self, model, sample):
            self.images = np.concatenate(list(sample(1_000))) * 64

    recorder = ImageRecorder()
    recipe = create_dense_head_recipe(initializers=[recorder], validation=0.2)
    task = build_recipe_task(recipe, data)
    train_indices = np.setdiff1d(np.arange(25), task.evaluations[0].samples.record_indices)
    assert len(train_indices) == 20
    expected = read_split_arrays(data, "train")[0][train_indices]
    np.testing.assert_array_equal(recorder.images, expected)


def test_identity_copies_input_channels_and_changes_no_other_filter(data):
    def create_layers():
        return [
            layers.Conv2D(5, (3, 5), padding="same"),
            layers.Conv2D(4, 3),
            layers.Conv2D(4, 2),
            layers.Conv2D(4, 3, trainable=False),
        ]

    baseline, initialized = create_layers(), create_layers()
    for baseline_layer, layer in zip(baseline, initialized, strict=True):
        layer.kernel_initializer = baseline_layer.kernel_initializer
    build_recipe_task(create_dense_head_recipe(*baseline), data)
    recipe = create_dense_head_recipe(*initialized, initializers=[Identity()])
    build_recipe_task(recipe, data)
    images = read_split_arrays(data, "test")[0].astype(np.float32)
    np.testing.assert_array_equal(initialized[0](images)[..., :3], images)
    np.testing.assert_array_equal(initialized[0].kernel[..., 3:], baseline[0].kernel[..., 3:])
    for baseline_layer, layer in zip(baseline[1:], initialized[1:], strict=True):
        np.testing.assert_array_equal(layer.kernel, baseline_layer.kernel)


@pytest.mark.parametrize(
    ("create_layers", "initializer", "message"),
    [
        (lambda: [layers.Conv2D(26, 2)], Whitening(), "at most 24 for 2x2x3 patches"),
        (lambda: [layers.Conv2D(5, 2)], Whitening(), "an even number of filters"),
        (lambda: [layers.Rescaling(2), layers.Conv2D(2, 1)], Whitening(), "first layer is a"),
        (lambda: [layers.Conv2D(2, 3)], Identity(), "the model has none"),
    ],
)
def test_initializer_rejects_unsuitable_model(data, create_layers, initializer, message):
    recipe = create_dense_head_recipe(*create_layers(), initializers=[initializer])
    with pytest.raises(RecipeError, match=message):
        build_recipe_task(recipe, data)
