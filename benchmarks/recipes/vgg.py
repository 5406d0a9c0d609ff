"""A VGG-style net: four stages of two 3x3 convolutions with batch norm, and a max-pool."""

import keras
from keras import layers

from trainer import SGD, Cosine, Recipe, Scale, Shape


def vgg(shape: Shape, classes: int) -> keras.Model:
    x = images = keras.Input(shape)
    for filters in (32, 64, 128, 256):
        for _ in range(2):
            x = layers.Conv2D(filters, 3, padding="same", use_bias=False)(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        x = layers.MaxPooling2D()(x)
    x = layers.Dense(256, activation="relu")(layers.Flatten()(x))
    return keras.Model(images, layers.Dense(classes)(x))


recipe = Recipe(
    data="photos",
    model=vgg,
    transforms=[Scale(1 / 255)],
    optimizer=SGD(momentum=0.9, weight_decay=1e-4),
    schedule=Cosine(1e-3),
    batch_size=64,
    epochs=1,
)
