"""A 784-800-80-10 perceptron on MNIST, trained by plain SGD.

    trainer run mlp

The published test accuracy is 98.53%.
"""

import keras
from keras import layers

from trainer import SGD, Constant, Recipe, Scale, Shape

BATCH_SIZE = 32


def mlp(shape: Shape, classes: int) -> keras.Model:
    return keras.Sequential(
        [
            keras.Input(shape),
            layers.Flatten(),
            layers.Dense(800, activation="relu"),
            layers.Dense(80, activation="relu"),
            layers.Dense(classes),
        ]
    )


recipe = Recipe(
    data="mnist",
    model=mlp,
    transforms=[Scale(1 / 255)],
    # The published L2 coefficient goes with a loss summed over the batch, and ours is a mean.
    optimizer=SGD(weight_decay=0.001 / BATCH_SIZE, bias_decay_mult=0),
    schedule=Constant(0.3),
    batch_size=BATCH_SIZE,
    epochs=20,
    validation=1 / 12,  # 5,000 of MNIST's 60,000
)
