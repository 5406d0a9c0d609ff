"""A pretrained backbone with every layer trainable, its batch normalization included."""

import keras
from keras import layers

from trainer import Recipe, Shape, load_backbone


def classifier(shape: Shape, classes: int, backbone: str = "timm/resnet18.a1_in1k") -> keras.Model:
    encoder = load_backbone(backbone, image_size=shape[:2])
    encoder.trainable = True
    images = keras.Input(shape)
    return keras.Model(images, layers.Dense(classes)(encoder(images)))


recipe = Recipe(
    data="photos",
    model=classifier,
    optimizer=keras.optimizers.AdamW(1e-5, weight_decay=0.01),
    batch_size=16,
    epochs=1,
)
