"""LeNet on MNIST, with the net and solver of Caffe's tutorial.

    trainer run lenet

The published test accuracy is 99.08%.
"""

import keras
from keras import layers

from trainer import SGD, Inv, Recipe, Scale, Shape


def xavier() -> keras.Initializer:
    """Caffe's xavier filler scales by the fan-in alone, unlike Keras's Glorot."""
    return keras.initializers.VarianceScaling(1.0, "fan_in", "uniform")


def lenet(shape: Shape, classes: int) -> keras.Model:
    return keras.Sequential(
        [
            keras.Input(shape),
            layers.Conv2D(20, 5, kernel_initializer=xavier()),
            layers.MaxPooling2D(2),
            layers.Conv2D(50, 5, kernel_initializer=xavier()),
            layers.MaxPooling2D(2),
            layers.Flatten(),
            layers.Dense(500, activation="relu", kernel_initializer=xavier()),
            layers.Dense(classes, kernel_initializer=xavier()),
        ]
    )


recipe = Recipe(
    data="mnist",
    model=lenet,
    transforms=[Scale(1 / 256)],
    optimizer=SGD(momentum=0.9, weight_decay=5e-4, bias_lr_mult=2),
    schedule=Inv(base=0.01, gamma=1e-4, power=0.75),
    batch_size=64,
    steps=10_000,
    eval_every=500,
    checkpoint_every=5_000,
)
