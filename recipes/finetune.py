"""Train the last stages of a pretrained backbone, after a linear head on its features.

    trainer run finetune --data photos

It helps most where the images are unlike ordinary photographs. Unless it clearly beats
`linear_probe` on held-out records, the run keeps that. `--set model.stages=all` trains every stage.
"""

import math

import keras
from keras import layers

import trainer
from trainer import Adam, Cosine, LinearProbe, Recipe, Shape


def finetune(
    shape: Shape,
    classes: int,
    backbone: str = "facebook/dinov2-small",
    image_size: int | None = None,
    stages: int | str | None = None,
) -> keras.Model:
    size = trainer.select_image_size(backbone, image_size, shape)
    encoder = trainer.load_backbone(backbone, image_size=size)
    trainer.unfreeze_stages(encoder, stages)  # Batch normalization stays frozen.
    images = keras.Input(shape)
    features = encoder(trainer.resize_images(images, size))
    return keras.Model(images, layers.Dense(classes)(features))


def scale_to_data(recipe: Recipe, record_count: int) -> dict[str, float]:
    return {
        "batch_size": min(recipe.batch_size, 4 * math.ceil(record_count**0.5 / 12)),
        "epochs": (recipe.epochs or 0) * min(1, (25_000 / record_count) ** 0.5),
    }


recipe = Recipe(
    data="photos",
    conversion_size=trainer.select_image_size,
    model=finetune,
    initializers=[LinearProbe(compare_at=2 / 3)],
    optimizer=Adam(backbone_lr_mult=0.6, transformer_lr_mult=0.025, stage_decay=0.8),
    schedule=Cosine(1e-3, warmup=0.1),
    label_smoothing=0.1,
    batch_size=16,  # With 32, the default backbone would take about 3 GB.
    epochs=2,
    scale_to_data=scale_to_data,
    validation=0.2,
    refit=True,
    keep_checkpoints=1,
)
