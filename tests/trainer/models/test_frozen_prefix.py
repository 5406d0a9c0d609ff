"""Where a model's frozen prefix ends."""

import keras
import numpy as np
import pytest
from keras import layers

from trainer.models.frozen_prefix import count_multiplications, split_frozen_prefix


def create_frozen_dense(units):
    return layers.Dense(units, trainable=False)


@pytest.mark.parametrize(
    "create_layer",
    [lambda: layers.Dropout(0.5), layers.BatchNormalization, lambda: layers.Lambda(abs)],
)
def test_prefix_ends_before_a_random_stateful_or_custom_layer(create_layer):
    encoder = keras.Sequential([create_frozen_dense(3), create_layer(), create_frozen_dense(4)])
    model = keras.Sequential([keras.Input((2,)), encoder, layers.Dense(5)])
    prefix, suffix = split_frozen_prefix(model)
    assert (prefix.output_shape, count_multiplications(prefix)) == ((None, 3), 2 * 3)
    inputs = np.ones((2, 2), np.float32)
    np.testing.assert_array_equal(suffix(prefix(inputs)), model(inputs))


def test_prefix_does_not_end_inside_a_residual_block():
    inputs = keras.Input((2,))
    x = create_frozen_dense(3)(inputs)
    model = keras.Model(inputs, x + layers.Dense(3)(create_frozen_dense(7)(x)))
    assert split_frozen_prefix(model).prefix.output_shape == (None, 3)
