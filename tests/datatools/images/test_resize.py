import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import datatools
from datatools.images import resize
from tests.support.images import convert_files, encode_file, generate_noise, read_images


def convert_and_read_image(content, **options):
    return read_images(convert_files([content], force=True, **options))[0]


def test_crop_pad_and_squash_give_their_geometry():
    stripes = np.repeat([[10] * 40 + [200] * 40 + [30] * 40], 40, axis=0).astype(np.uint8)
    crop, pad, squash = (
        convert_and_read_image(encode_file(stripes), resize=(12, 12), fit=fit, gray=True)[..., 0]
        for fit in (None, "pad", "squash")
    )
    assert (crop[:, 2:-2] == 200).all()
    assert pad[:, 6].tolist() == [0] * 4 + [pad[4, 6]] * 4 + [0] * 4
    np.testing.assert_allclose(pad[4:8], squash[:4])
    np.testing.assert_allclose(squash[0, [0, 6, 11]], [10, 200, 30], atol=3)
    manifest = datatools.open_dataset("data/photos").manifest
    assert (manifest.resize, manifest.fit, manifest.channels) == ((12, 12), "squash", "gray")


@pytest.mark.parametrize("file_format", ["PNG", "JPEG"])
def test_fine_stripes_blend_and_do_not_alias(file_format):
    stripes = np.tile(np.array([0, 255], np.uint8), (320, 160))
    np.testing.assert_allclose(
        convert_and_read_image(encode_file(stripes, file_format), resize=(20, 20)), 127.5, atol=5
    )


def test_gray_conversion_equals_pillows():
    expected = Image.fromarray(generate_noise(0, 64, 64)).convert("L")
    np.testing.assert_array_equal(
        convert_and_read_image(encode_file(generate_noise(0, 64, 64)), gray=True)[..., 0], expected
    )


sizes = st.tuples(st.integers(1, 70), st.integers(1, 70))


@given(sizes, sizes, st.sampled_from(["crop", "pad", "squash"]), st.sampled_from([1, 2, 3]))
def test_resizing_gives_the_size_and_keeps_a_flat_colour(
    input_size, output_size, fit, channel_count
):
    resized = resize.resize_image(
        np.full((*input_size, channel_count), 99, np.uint8), output_size, fit
    )
    assert resized.shape == (*output_size, channel_count)
    assert set(np.unique(resized)) - ({0} if fit == "pad" else set()) == {99}
