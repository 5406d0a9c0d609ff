"""CIFAR-10 in a few epochs, by the method of airbench (Keller Jordan, arXiv:2404.00498).

    trainer run cifar10_fast

Its accuracy is with test-time flips. The net is half as wide as airbench's, which suits a CPU.
`cifar10_gpu` is the full-width one.
"""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from trainer import (
    SGD,
    AlternatingFlip,
    Identity,
    Linear,
    Muon,
    Normalize,
    RandomCrop,
    Recipe,
    Shape,
    Whitening,
)


def airbench(
    shape: Shape,
    classes: int,
    widths: Sequence[int] = (32, 128, 128),
    activation: str = "relu",
) -> keras.Model:
    def conv(x: KerasTensor, filters: int) -> KerasTensor:
        start = keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")
        return layers.Conv2D(filters, 3, 1, "same", use_bias=False, kernel_initializer=start)(x)

    def norm(x: KerasTensor) -> KerasTensor:
        x = layers.BatchNormalization(momentum=0.6, epsilon=1e-5, scale=False)(x)
        return layers.Activation(activation)(x)

    images = keras.Input(shape)
    whitened = 8 * shape[-1]  # each direction of a 2x2 patch, and its negative
    x = layers.Conv2D(whitened, 2, activation=activation, use_bias=False, trainable=False)(images)
    for filters in widths:
        x = norm(layers.MaxPooling2D(2)(conv(x, filters)))
        x = norm(conv(x, filters))
    x, start = layers.GlobalMaxPooling2D()(x), keras.initializers.RandomNormal(stddev=0.28)
    x = layers.Dense(classes, use_bias=False, kernel_initializer=start)(x)
    # With small logits, the last layer can share the high rate that the norms' biases need.
    return keras.Model(images, layers.Rescaling(3.6 / widths[-1])(x))


recipe = Recipe(
    data="cifar10",
    model=airbench,
    initializers=[Whitening(), Identity()],
    transforms=[Normalize(), AlternatingFlip(), RandomCrop(padding=2, padding_mode="reflect")],
    image_scales=(0.75, 1, 1),
    optimizer=Muon(others=SGD(momentum=0.85, nesterov=True, weight_decay=4e-5), others_lr_mult=220),
    schedule=Linear(0.12),
    label_smoothing=0.2,
    test_flips=True,
    batch_size=500,
    epochs=11,
    eval_every=10_000,
)
