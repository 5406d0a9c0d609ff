"""Counter-based random numbers: pure functions of a seed, a purpose and a position.

There is no generator state to checkpoint, and no value depends on the values generated before it.
The hash is SplitMix64, so the values do not depend on NumPy's version either.
"""

import zlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def splitmix64(state: NDArray[np.uint64], index: ArrayLike) -> NDArray[np.uint64]:
    """Return output number `index`, from 0, of a SplitMix64 generator seeded with `state`."""
    with np.errstate(over="ignore"):
        z = state + (np.asarray(index).astype(np.uint64) + np.uint64(1)) * _GOLDEN_GAMMA
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def generate_bits(seed: int, purpose: str, *counters: ArrayLike) -> NDArray[np.uint64]:
    """Return 64 random bits for each element of the broadcast `counters`.

    Args:
        seed: The run's seed.
        purpose: Names an independent stream. Changing a purpose changes stored runs' results.
        *counters: Integer coordinates within the stream, such as an epoch and a record index.
    """
    state = np.asarray(seed, np.uint64)
    for counter in (zlib.crc32(purpose.encode()), *counters):
        state = splitmix64(state, counter)
    return state


def generate_uniform(seed: int, purpose: str, *counters: ArrayLike) -> NDArray[np.float32]:
    """Return uniform values in [0, 1), for the arguments of `generate_bits`.

    They have 23 bits, so that `value * size` never rounds up to `size` in float32.
    """
    high_bits = generate_bits(seed, purpose, *counters) >> np.uint64(41)
    return high_bits.astype(np.float32) / np.float32(2**23)
