"""The fixed views of an image, on which a model with a cached prefix trains."""

from pathlib import Path

import numpy as np

import trainer
from tests.support.training import assert_same_run, copy_without_last_checkpoint
from trainer.engines.features.extractor import FeatureExtractor
from trainer.experiments import frozen_features

RECIPE_SOURCE = """
import keras
from trainer import AlternatingFlip, Recipe

def build_model(shape, classes):
    frozen = keras.layers.Conv2D(2, 3, trainable=False)
    head = keras.layers.Dense(classes)
    return keras.Sequential([keras.Input(shape), frozen, keras.layers.Flatten(), head])

recipe = Recipe(
    data="unused", model=build_model, transforms=[AlternatingFlip()], views=2, validation=0,
    optimizer=keras.optimizers.Adam(), batch_size=4, epochs=4, checkpoint_every=4,
)
"""


def test_each_image_and_its_mirror_image_are_computed_once(monkeypatch):
    monkeypatch.setenv("DEMITASSE_CACHE", "")
    monkeypatch.setattr(frozen_features, "MIN_MULTIPLICATIONS", 0)
    monkeypatch.setattr(frozen_features, "MIN_MULTIPLICATIONS_PER_VALUE", 0)
    computed_views, compute_features = [], FeatureExtractor.compute_features

    def record_views(extractor, inputs):
        computed_views.extend(view.astype(np.uint8).tobytes() for view in inputs)
        return compute_features(extractor, inputs)

    monkeypatch.setattr(FeatureExtractor, "compute_features", record_views)
    images = np.random.default_rng(0).integers(0, 256, (8, 5, 5, 1), np.uint8)
    Path("views.py").write_text(RECIPE_SOURCE)
    trainer.run("views.py", data=(images, np.arange(8) % 2), out="run")
    expected_views = [view.tobytes() for view in (*images, *images[:, :, ::-1])]
    assert sorted(computed_views) == sorted(expected_views)
    trainer.resume(copy_without_last_checkpoint("run", "resumed"))
    assert_same_run("run", "resumed")
