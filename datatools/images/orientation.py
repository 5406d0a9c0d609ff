"""Reads and applies the EXIF orientation."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL.Image import Image

_ORIENTATION_TAG = 0x0112
# By EXIF orientation: whether rows and columns swap, then the direction of each.
_ORIENTATION_TRANSFORMS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def read_orientation(image: Image) -> int:
    """Return the EXIF orientation from 1 to 8, where 1 means no change."""
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG)
    except Exception:  # viewers also ignore damaged metadata
        return 1
    return (
        orientation
        if isinstance(orientation, int) and orientation in _ORIENTATION_TRANSFORMS
        else 1
    )


def orient_pixels(pixels: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    """Return a view of H, W, C pixels with an EXIF `orientation` applied."""
    if orientation == 1:
        return pixels
    swap_axes, row_step, column_step = _ORIENTATION_TRANSFORMS[orientation]
    return (pixels.swapaxes(0, 1) if swap_axes else pixels)[::row_step, ::column_step]
