"""A linear head on the frozen features of a pretrained backbone. Start here with your own images.

    trainer run linear_probe --data photos

Each image's features are computed once and cached, so later runs take seconds.
docs/pretrained.md names a faster and a more accurate backbone.
"""

import keras
from keras import layers

from trainer import Adam, Cosine, Recipe, Shape, load_backbone, resize_images, select_image_size


def linear_probe(
    shape: Shape,
    classes: int,
    backbone: str = "facebook/dinov2-small",
    image_size: int | None = None,
    l2: float = 0.0,
) -> keras.Model:
    size = select_image_size(backbone, image_size, shape)
    images = keras.Input(shape)
    x = load_backbone(backbone, image_size=size)(resize_images(images, size))
    x = layers.BatchNormalization(momentum=0.9, center=False, scale=False)(x)  # standardizes
    penalty = keras.regularizers.L2(l2)
    head = layers.Dense(classes, kernel_initializer="zeros", kernel_regularizer=penalty)
    return keras.Model(images, head(x))


def scale_to_data(recipe: Recipe, record_count: int) -> dict[str, float]:
    batch_size = min(recipe.batch_size, record_count, max(128, record_count // 20))
    return {
        "batch_size": batch_size,
        "epochs": max(recipe.epochs or 0, 200 * batch_size / record_count),  # at least 200 steps
        "model.l2": 5 / record_count,  # logistic regression with C = 0.1
    }


recipe = Recipe(
    data="photos",
    conversion_size=select_image_size,
    model=linear_probe,
    optimizer=Adam(),
    schedule=Cosine(0.01),
    batch_size=512,
    epochs=20,
    scale_to_data=scale_to_data,
    validation=0.2,
    refit=True,
    eval_every=100_000,
    checkpoint_every=1_000,
)
