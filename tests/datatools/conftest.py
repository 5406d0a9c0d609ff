"""Fixtures that the tests of several datatools packages use."""

import numpy as np
import pytest

import datatools


@pytest.fixture(scope="session")
def mnist_sample_images(tmp_path_factory):
    """The images of `mnist-sample`'s train and test splits."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("digits"))
        sample = datatools.convert("mnist-sample", formats="npz")
        with np.load(sample.path / "mnist-sample.npz") as archive:
            return archive["x_train"], archive["x_test"]
