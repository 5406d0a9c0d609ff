import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datatools.duplicates import descriptors


@given(st.integers(12, 80), st.integers(12, 80), st.integers(1, 8), st.integers(1, 8))
def test_descriptor_norm_is_rms_amplitude_at_any_image_size(
    height, width, y_frequency, x_frequency
):
    rows, columns = ((np.arange(n) + 0.5) * np.pi / n for n in (height, width))
    wave = 128 + 100 * np.outer(np.cos(y_frequency * rows), np.cos(x_frequency * columns))
    (descriptor,) = descriptors.compute_descriptors(wave.round().astype(np.uint8)[None, None])
    details = descriptor[descriptors.SQUARED_FREQUENCIES > 0]
    assert np.linalg.norm(details) == pytest.approx(50, abs=0.5)
    assert (
        descriptor[y_frequency**2 + x_frequency**2 == descriptors.SQUARED_FREQUENCIES].max() > 49.5
    )


def test_a_descriptor_does_not_depend_on_its_batch():
    images = np.random.default_rng(0).integers(0, 256, (37, 3, 29, 31), np.uint8)
    individual_descriptors = np.concatenate(
        [descriptors.compute_descriptors(image[None]) for image in images]
    )
    np.testing.assert_array_equal(descriptors.compute_descriptors(images), individual_descriptors)
