"""Reflected crops and color jitter against NumPy and Pillow."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import trainer
from trainer import ColorJitter, RandomCrop

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 6, 7, 3)).astype(np.float32)


def test_reflected_crop_matches_numpy():
    random_values = np.array([[0, 0], [0.99, 0.5], [0.3, 0.99]], np.float32)
    actual = RandomCrop(padding=2, padding_mode="reflect").apply(IMAGES, random_values)
    padded = np.pad(IMAGES, [(0, 0), (2, 2), (2, 2), (0, 0)], "reflect")
    for index, (top, left) in enumerate([(0, 0), (4, 2), (1, 4)]):
        np.testing.assert_array_equal(actual[index], padded[index, top : top + 6, left : left + 7])
    with pytest.raises(trainer.RecipeError, match="cannot reflect 6 pixels"):
        RandomCrop(padding=6, padding_mode="reflect").apply(IMAGES, random_values)


def test_color_jitter_matches_pillow():
    random_values = np.array([[0, 1], [1, 0], [0.75, 0.25]], np.float32)
    jitter = ColorJitter(brightness=0.2, contrast=0.4)
    factors = [(0.8, 1.4), (1.2, 0.6), (1.1, 0.8)]
    results = zip(IMAGES, jitter.apply(IMAGES, random_values), factors, strict=True)
    for pixels, actual, (brightness, contrast) in results:
        image = ImageEnhance.Brightness(Image.fromarray(pixels.astype(np.uint8))).enhance(
            brightness
        )
        expected = ImageEnhance.Contrast(image).enhance(contrast)
        np.testing.assert_allclose(actual, np.asarray(expected), atol=2.5)  # Pillow truncates twice
    assert jitter.apply(IMAGES, None) is IMAGES
