"""Computes image descriptors that are nearly invariant to JPEG compression and resizing.

A descriptor holds the lowest frequencies of the discrete cosine transform (DCT). Frequencies are
counted in half periods across the image, so images of any size are comparable. The distance
between two descriptors is a root mean square pixel difference, on a scale of 0 to 255.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# Below this many pixels on a side, unrelated images match too often.
MIN_IMAGE_SIDE = 8
_LUMA_FREQUENCY_COUNT = 12
# JPEG subsamples chroma, so only its lowest frequencies are used, at a low weight.
_CHROMA_FREQUENCY_COUNT = 3
# Luma and two chroma planes. Swapping RGB and BGR changes only a sign, and the first row is close
# to JPEG's luma.
_COLOR_MATRIX = np.array([[0.207, 0.586, 0.207], [0.2, 0, -0.2], [0.1, -0.2, 0.1]], np.float32)
# JPEG ringing that is clipped at 0 raises the mean of an image with a black background.
_MEAN_WEIGHT = 0.5

_squared_grid = np.add.outer(*[np.arange(_LUMA_FREQUENCY_COUNT) ** 2] * 2)
_plane_limits = np.array([_LUMA_FREQUENCY_COUNT, *[_CHROMA_FREQUENCY_COUNT] * 2]) ** 2
_coefficients = np.argwhere(_squared_grid < _plane_limits[:, None, None])
_order = np.argsort(_squared_grid[_coefficients[:, 1], _coefficients[:, 2]], kind="stable")
_PLANES, _ROWS, _COLUMNS = _coefficients[_order].T

# The squared frequency of each descriptor component, in ascending order.
SQUARED_FREQUENCIES: NDArray[np.float32] = _squared_grid[_ROWS, _COLUMNS].astype(np.float32)


def compute_descriptors(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Compute the descriptor of each image.

    Args:
        images: Shape (N, C, H, W), where C is 1 or 3.

    Returns:
        Shape (N, len(SQUARED_FREQUENCIES)).
    """
    image_count, channel_count, height, width = images.shape
    # One product for each plane, so that the rounding does not depend on the rest of the batch.
    row_spectra = images.astype(np.float32, order="C") @ _build_dct_basis(width).T
    spectra = _build_dct_basis(height) @ row_spectra
    color_matrix = _COLOR_MATRIX if channel_count == 3 else _COLOR_MATRIX.sum(axis=1, keepdims=True)
    frequency_weights = np.where(SQUARED_FREQUENCIES == 0, _MEAN_WEIGHT, 1).astype(np.float32)
    weights = color_matrix[_PLANES].T * frequency_weights
    descriptors = np.zeros((image_count, len(SQUARED_FREQUENCIES)), np.float32)
    for channel in range(channel_count):
        descriptors += spectra[:, channel, _ROWS, _COLUMNS] * weights[channel]
    return descriptors


@lru_cache(maxsize=64)
def _build_dct_basis(size: int) -> NDArray[np.float32]:
    angles = np.outer(np.arange(_LUMA_FREQUENCY_COUNT), np.arange(size) + 0.5) * np.pi / size
    basis: NDArray[np.float32] = (np.cos(angles) * np.sqrt(2) / size).astype(np.float32)
    basis[0] = 1 / size
    basis[size:] = 0
    return basis
