"""Counter-based random numbers."""

import numpy as np

from trainer.data import rng


def test_splitmix64_matches_reference_outputs():
    # The reference generator's first outputs for the seed 1234567.
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert rng.splitmix64(np.uint64(1234567), np.arange(3)).tolist() == expected


def test_uniform_values_are_uniform_and_independent():
    values = rng.generate_uniform(0, "test", np.arange(100_000)[:, None], np.arange(2))
    counts = np.histogram2d(*values.T, bins=4, range=[(0, 1), (0, 1)])[0]
    assert counts.sum() == 100_000
    np.testing.assert_allclose(counts, 100_000 / 16, rtol=0.05)
