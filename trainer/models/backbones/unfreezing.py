"""Makes the last stages of a backbone trainable."""

import keras
from keras import layers

from trainer.errors import RecipeError
from trainer.models.backbones.loader import list_backbone_stages


def unfreeze_stages(backbone: keras.Model, stages: int | str | None = None) -> None:
    """Make a backbone's last stages trainable, except for their batch normalization.

    The statistics of a small batch are noisy, and updating them undoes the pretraining.

    Args:
        backbone: A result of `load_backbone`, which is modified in place.
        stages: How many stages, `all`, or None for the default: a third of a transformer's, and
            those at a convolutional net's two lowest resolutions.

    Raises:
        RecipeError: `stages` is invalid.
    """
    all_stages = list_backbone_stages(backbone)
    count = _count_default_stages(all_stages) if stages is None else stages
    count = len(all_stages) if count == "all" else count
    if type(count) is not int or not 0 <= count <= len(all_stages):
        raise RecipeError(
            f'stages must be "all" or an integer from 0 to {len(all_stages)} for the backbone '
            f'"{backbone.name}", not {stages!r}'
        )
    backbone.trainable = True
    for index, stage in enumerate(reversed(all_stages)):
        for layer in stage:
            layer.trainable = index < count and not isinstance(layer, layers.BatchNormalization)


def _count_default_stages(stages: list[list[keras.Layer]]) -> int:
    """Earlier stages gain little from training, and their large maps take most of a step's time."""
    strided_indices = [
        index
        for index, stage in enumerate(stages)
        if any(getattr(layer, "strides", (1, 1)) != (1, 1) for layer in stage)
    ]
    if len(strided_indices) == 1:  # a transformer's patch embedding
        return round(len(stages) / 3)
    return len(stages) - strided_indices[-2]
