"""The resampling kernel's reuse of memory. The tests of the fused crop check its pixels."""

import numpy as np

from trainer.kernels.resampling import resample_images


def fill_image(value):
    taps = np.zeros((2, 1, 5), np.int32), np.full((2, 1, 5), 0.5, np.float32)
    return resample_images(np.full((1, 1, 1, 3), value, np.uint8), taps, taps, 1, 0, 1)


def test_memory_is_reused_only_when_no_view_of_it_remains():
    view = fill_image(1)[0, 0]
    address = view.ctypes.data
    second = fill_image(2)
    assert (view == 1).all() and (second == 2).all()
    del view
    third = fill_image(3)
    assert third.ctypes.data == address
    assert (second == 2).all() and (third == 3).all()
