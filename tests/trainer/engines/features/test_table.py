"""Features that are read through the cache."""

import keras
import numpy as np
import pytest

from datatools.storage import dataset
from trainer.engines.features.extractor import FeatureExtractor
from trainer.engines.features.table import FeatureTable
from trainer.engines.runtime import Runtime

IMAGES = np.random.default_rng(0).integers(0, 256, (9, 4, 4, 3), np.uint8)


@pytest.mark.parametrize("runtime_name", ["litert", "keras"])
def test_only_new_images_are_computed_and_no_bit_changes(runtime_name, tmp_path, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CACHE", str(tmp_path))
    images, dense = keras.Input((4, 4, 3)), keras.layers.Dense(5)
    model = keras.Model(images, dense(keras.layers.Flatten()(images)))

    def read_features(indices):
        extractor = FeatureExtractor(model, Runtime(1, True, device="cpu"), runtime_name)
        assert extractor.runtime_name == runtime_name
        table = FeatureTable(extractor, lambda records, _: IMAGES[records], len(IMAGES))
        return table.read_features(indices, 0 * indices), table.computed_count

    first_features, first_count = read_features(np.arange(6))
    features, count = read_features(np.arange(9))
    assert (first_count, count) == (6, 3)
    np.testing.assert_array_equal(first_features, features[:6])
    np.testing.assert_allclose(features, IMAGES.reshape(9, -1) @ dense.kernel.numpy(), atol=1e-3)

    # Other weights miss. Without a cache or memory, and in another batch, the bits are the same.
    dense.bias.assign_add(np.ones(5, np.float32))
    shifted_features, count = read_features(np.arange(9))
    assert count == 9
    monkeypatch.setenv("DEMITASSE_CACHE", "")
    monkeypatch.setattr(dataset, "MEMORY_LIMIT", 0)
    np.testing.assert_array_equal(read_features(np.array([7, 2]))[0], shifted_features[[7, 2]])
