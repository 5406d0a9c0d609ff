"""Test-time augmentation."""

import numpy as np

from trainer.models.logits import average_view_logits

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 6, 7, 3)).astype(np.float32)


def test_six_views_have_airbench_weights():
    def read_pixel(images):
        return np.asarray(images)[:, 2, 2]

    actual = average_view_logits(read_pixel, IMAGES, flips=True, shifts=True)
    centered = IMAGES[:, 2, 2] + IMAGES[:, 2, 4]
    shifted = IMAGES[:, 1, 1] + IMAGES[:, 1, 3] + IMAGES[:, 3, 3] + IMAGES[:, 3, 5]
    np.testing.assert_allclose(actual, centered / 4 + shifted / 8, rtol=1e-6)
