"""Resized crops, erasing, RandAugment, saturation and hue against Pillow, colorsys and NumPy."""

import colorsys

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from trainer import (
    ColorJitter,
    CutMix,
    MixUp,
    RandAugment,
    RandomErasing,
    RandomResizedCrop,
    RecipeError,
)
from trainer.config.overrides import describe_as_json


def create_images(*shape):
    return np.random.default_rng(0).integers(20, 230, shape).astype(np.float32)


def create_random_values(transform, image_count):
    return np.random.default_rng(1).random((image_count, transform.draws), np.float32)


def convert_to_pillow(pixels):
    return Image.fromarray(pixels.squeeze().astype(np.uint8))


def resize_with_pillow(pixels, box, size):
    channels = [Image.fromarray(channel).crop(box) for channel in pixels.transpose(2, 0, 1)]
    return np.dstack([channel.resize(size, Image.Resampling.BILINEAR) for channel in channels])


def find_expected_box(values, scale, ratio, height, width):
    """Return torchvision's (left, top, right, bottom), given its random values."""
    for area_value, ratio_value in values[2:].reshape(2, 10).T:
        area = height * width * np.interp(area_value, (0, 1), scale)
        aspect = np.exp(np.interp(ratio_value, (0, 1), np.log(ratio)))
        box_width, box_height = round(np.sqrt(area * aspect)), round(np.sqrt(area / aspect))
        if 0 < box_width <= width and 0 < box_height <= height:
            top = int(values[0] * (height - box_height + 1))
            left = int(values[1] * (width - box_width + 1))
            return left, top, left + box_width, top + box_height
    raise AssertionError("no attempt fits")


@pytest.mark.parametrize(("size", "image_count"), [(None, 12), (5, 12), (17, 1), (40, 3)])
def test_resized_crop_matches_pillow(size, image_count):
    crop, images = RandomResizedCrop(size), create_images(image_count, 20, 26, 3)
    random_values = create_random_values(crop, image_count)
    output_size = (size, size) if size else (26, 20)
    results = zip(images, random_values, crop.apply(images, random_values), strict=True)
    for pixels, values, actual in results:
        box = find_expected_box(values, (0.08, 1), (3 / 4, 4 / 3), 20, 26)
        np.testing.assert_allclose(actual, resize_with_pillow(pixels, box, output_size), atol=2e-3)
    central_box = (3, 0, 23, 20) if size else (0, 0, 26, 20)
    expected = [resize_with_pillow(pixels, central_box, output_size) for pixels in images]
    np.testing.assert_allclose(crop.apply(images, None), expected, atol=2e-3)


def test_resized_crop_falls_back_to_the_central_box():
    crop, images = RandomResizedCrop(6, scale=(0.9, 1)), create_images(2, 6, 40, 1)
    expected = [resize_with_pillow(pixels, (16, 0, 24, 6), (6, 6)) for pixels in images]
    np.testing.assert_allclose(crop.apply(images, create_random_values(crop, 2)), expected, 1e-5)


def test_erasing_overwrites_one_box_with_probability_p():
    erasing = RandomErasing(0.25, scale=(0.125, 0.125), ratio=(2, 2), value=[1, 2, 3])
    images = create_images(400, 8, 8, 3)
    random_values = create_random_values(erasing, 400)
    expected = images.copy()
    for pixels, values in zip(expected, random_values, strict=True):
        if values[0] < 0.25:
            top, left = int(values[2] * 5), int(values[3] * 7)
            pixels[top : top + 4, left : left + 2] = 1, 2, 3
    np.testing.assert_array_equal(erasing.apply(images, random_values), expected)
    with pytest.raises(RecipeError, match="one number for each channel, and the images have 1"):
        erasing.apply(images[..., :1], None)


def test_erasing_noise_is_standard_normal():
    erasing, images = RandomErasing(1, value="random"), create_images(50, 16, 16, 3)
    erased = np.asarray(erasing.apply(images, create_random_values(erasing, 50)))
    noise = erased[erased != images]
    np.testing.assert_allclose([noise.mean(), noise.std()], [0, 1], atol=0.05)


def test_saturation_matches_pillow_and_hue_matches_colorsys():
    images = create_images(2, 4, 5, 3)
    random_values = np.array([[0, 0, 0, 0.25], [0, 0, 0.75, 1]], np.float32)
    saturated = ColorJitter(saturation=0.8).apply(images, random_values)
    shifted = ColorJitter(hue=0.4).apply(images, random_values)
    for index, (factor, turns) in enumerate([(0.2, -0.2), (1.4, 0.4)]):
        expected = ImageEnhance.Color(convert_to_pillow(images[index])).enhance(factor)
        np.testing.assert_allclose(saturated[index], np.asarray(expected), atol=1.5)
        hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in images[index].reshape(-1, 3).tolist()]
        expected = [colorsys.hsv_to_rgb((hue + turns) % 1, *others) for hue, *others in hsv]
        np.testing.assert_allclose(np.reshape(shifted[index], (-1, 3)), expected, atol=1e-2)
    gray_images = images[..., :1]
    jittered = ColorJitter(saturation=0.5, hue=0.5).apply(gray_images, random_values)
    np.testing.assert_allclose(jittered, gray_images, atol=1e-4)


def test_color_jitter_without_saturation_and_hue_keeps_its_draws_and_record():
    jitter = ColorJitter(0.1, 0.2)
    assert jitter.draws == 2
    assert describe_as_json(jitter) == {"type": "ColorJitter", "brightness": 0.1, "contrast": 0.2}


def apply_pillow_operations(image, strength):
    """Return each of torchvision's 14 operations on `image`, with the fill value 7."""
    fill = (7,) * len(image.mode)

    def apply_affine(*matrix):
        return image.transform(image.size, Image.Transform.AFFINE, matrix, fillcolor=fill)

    enhancers = ("Brightness", "Color", "Contrast", "Sharpness")
    return [
        image,
        apply_affine(1, 0.3 * strength, 0, 0, 1, 0),
        apply_affine(1, 0, 0, 0.3 * strength, 1, 0),
        apply_affine(1, 0, -int(150 / 331 * image.width * strength), 0, 1, 0),
        apply_affine(1, 0, 0, 0, 1, -int(150 / 331 * image.height * strength)),
        image.rotate(30 * strength, fillcolor=fill),
        *(getattr(ImageEnhance, name)(image).enhance(1 + 0.9 * strength) for name in enhancers),
        ImageOps.posterize(image, 8 - round(4 * abs(strength))),
        ImageOps.solarize(image, 255 * (1 - abs(strength))),
        ImageOps.autocontrast(image),
        ImageOps.equalize(image),
    ]


@pytest.mark.parametrize(
    ("channel_count", "magnitude", "sign"), [(3, 9, 1), (3, 23, -1), (1, 9, -1)]
)
def test_rand_augment_operations_match_pillow(channel_count, magnitude, sign):
    images = create_images(14, 30, 36, channel_count)
    random_values = np.float32([[(index + 0.5) / 14, 0.5 + sign / 4] for index in range(14)])
    actual = RandAugment(1, magnitude, fill=7).apply(images, random_values)
    for index, pixels in enumerate(images):
        expected = apply_pillow_operations(convert_to_pillow(pixels), sign * magnitude / 30)[index]
        tolerance = 1.5 if index in (6, 7, 8, 9, 12) else 0  # Pillow truncates
        errors = np.abs(np.squeeze(actual[index]) - np.asarray(expected))
        # Pillow rotates in fixed point, so it takes a neighboring pixel at a few boundaries.
        assert np.mean(errors > tolerance) <= (0.005 if index == 5 else 0), index


def test_rand_augment_applies_its_operations_in_sequence_and_keeps_constant_images():
    images = np.concat([create_images(1, 9, 9, 1), np.full((1, 9, 9, 1), 90, np.float32)])
    random_values = np.float32([[11.5, 0, 10.5, 0], [12.5, 0, 13.5, 0]]) / 14
    actual = RandAugment(2, 15).apply(images, random_values)
    expected = ImageOps.posterize(ImageOps.solarize(convert_to_pillow(images[0]), 127.5), 6)
    np.testing.assert_array_equal(actual, [np.asarray(expected)[..., None], images[1]])


@pytest.mark.parametrize(
    ("transform_class", "name", "value"),
    [
        (RandomResizedCrop, "size", (8, 8)),
        (RandomResizedCrop, "scale", (0.5, 0.1)),
        (RandomResizedCrop, "scale", 0.5),
        (RandomResizedCrop, "ratio", (0, 1)),
        (RandomErasing, "p", 1.5),
        (RandomErasing, "value", "noise"),
        (RandAugment, "magnitude", 31),
        (RandAugment, "num_ops", 1000),
        (ColorJitter, "hue", 0.6),
        (MixUp, "alpha", 0),
        (CutMix, "p", float("nan")),
    ],
)
def test_invalid_parameter_is_named(transform_class, name, value):
    with pytest.raises(RecipeError, match=f"{transform_class.__name__}'s {name} must be"):
        transform_class(**{name: value})
