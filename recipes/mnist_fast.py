"""MNIST in one epoch, by the method of airbench (Keller Jordan, arXiv:2404.00498).

    trainer run mnist_fast
    trainer run mnist_fast --data fashion-mnist

It uses no augmentation and no test-time flips.
"""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from trainer import Linear, Muon, Normalize, Recipe, Shape, Whitening


def conv(x: KerasTensor, filters: int, padding: str = "valid") -> KerasTensor:
    start = keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")
    return layers.Conv2D(filters, 3, 1, padding, use_bias=False, kernel_initializer=start)(x)


def norm(x: KerasTensor) -> KerasTensor:
    return layers.ReLU()(layers.BatchNormalization(momentum=0.8, epsilon=1e-5, scale=False)(x))


def net(shape: Shape, classes: int, widths: Sequence[int] = (32, 48, 64)) -> keras.Model:
    images = keras.Input(shape)
    x = layers.Conv2D(16, 5, 2, activation="relu", use_bias=False, trainable=False)(images)
    x = norm(layers.MaxPooling2D(2)(conv(x, widths[0])))
    x = norm(conv(x, widths[1], "same"))
    x = layers.Flatten()(norm(conv(x, widths[2])))
    x = layers.Dense(classes, use_bias=False)(x)
    # With small logits, the last layer can share the high rate that the norms' biases need.
    return keras.Model(images, layers.Rescaling(0.1)(x))


recipe = Recipe(
    data="mnist",
    model=net,
    initializers=[Whitening(images=1_000, epsilon=1.0)],
    transforms=[Normalize()],
    optimizer=Muon(others_lr_mult=10),
    schedule=Linear(0.2),
    label_smoothing=0.1,
    batch_size=200,
    epochs=1,
)
