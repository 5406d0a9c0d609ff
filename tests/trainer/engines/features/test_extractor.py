"""The choice of a frozen model's runtime."""

import keras
import pytest

from trainer.engines.features.extractor import FeatureExtractor
from trainer.engines.runtime import Runtime


# The model has 896 parameters, and 864 multiplications for each pixel.
@pytest.mark.parametrize(("side", "expected"), [(8, "keras"), (128, "litert")])
def test_runtime_follows_the_arithmetic_and_not_the_parameter_count(side, expected):
    images = keras.Input((side, side, 3))
    model = keras.Model(images, keras.layers.Conv2D(32, 3, padding="same")(images))
    assert FeatureExtractor(model, Runtime(1, True, device="cpu")).runtime_name == expected
