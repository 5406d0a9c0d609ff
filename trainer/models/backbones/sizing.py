"""Selects the input size for a backbone, and resizes a model's input to it."""

import os

import keras
from keras import layers

from datatools.core.manifest import Shape
from trainer.models.backbones.info import get_backbone_info
from trainer.models.backbones.loader import MAX_IMAGE_SIZE
from trainer.utils.validation import require_number

# A transformer's cost is proportional to its token count. With this many, DINOv2-small takes
# about 100 ms of one core for an image.
_MAX_PATCHES_PER_SIDE = 13
# Enlarging small images further adds more time than accuracy.
_MAX_ENLARGEMENT = 4
_MIN_IMAGE_SIZE = 112


def select_image_size(
    backbone: str | os.PathLike[str], image_size: int | None, shape: Shape | None = None
) -> int:
    """Return the side of the square images to give to a backbone.

    Args:
        backbone: As for `load_backbone`.
        image_size: The side, or None for the backbone's native size, but at most 13 of a
            transformer's patches, and at most 4 times the side of small images.
        shape: The H, W, C of the stored images, if they are known.

    Raises:
        RecipeError: The backbone cannot be found, or `image_size` is invalid.
    """
    if image_size is not None:
        require_number("image_size", image_size, 1, MAX_IMAGE_SIZE + 1, integer=True)
        return image_size
    info = get_backbone_info(backbone)
    size = info.image_size
    if shape:
        size = min(size, max(_MIN_IMAGE_SIZE, _MAX_ENLARGEMENT * min(shape[:2])))
    if info.patch_size:
        return info.patch_size * min(size // info.patch_size, _MAX_PATCHES_PER_SIDE)
    return size


def resize_images(images: keras.KerasTensor, image_size: int) -> keras.KerasTensor:
    """Resize the central square of a model's input, with stock layers.

    Args:
        images: N, H, W, C.
        image_size: The side of the result.

    Returns:
        N, `image_size`, `image_size`, C. It is `images` if they have that shape.
    """
    # Bilinear interpolation alone would alias, and XLA has no antialiased resize.
    if (reduction := min(images.shape[1:3]) // image_size) > 1:
        images = layers.AveragePooling2D(reduction)(images)
    height, width = images.shape[1:3]
    if height != width:
        margins = height - min(height, width), width - min(height, width)
        images = layers.Cropping2D([(size // 2, size - size // 2) for size in margins])(images)
    if min(height, width) == image_size:
        return images
    return layers.Resizing(image_size, image_size)(images)
