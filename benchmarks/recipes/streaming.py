"""The usual ImageNet augmentation before a model that costs almost nothing."""

import keras
from keras import layers

from trainer import SGD, Cosine, Normalize, RandomFlip, RandomResizedCrop, Recipe, Shape


def classifier(shape: Shape, classes: int) -> keras.Model:
    """A linear model of every 32nd pixel of every 32nd row."""
    images = keras.Input(shape)
    return keras.Model(images, layers.Dense(classes)(layers.Flatten()(images[:, ::32, ::32])))


recipe = Recipe(
    data="photos",
    model=classifier,
    transforms=[RandomResizedCrop(224), RandomFlip(), Normalize()],
    optimizer=SGD(),
    schedule=Cosine(1e-3),
    batch_size=64,
    epochs=1,
)
