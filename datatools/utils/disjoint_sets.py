"""Union-find over the integers from 0."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


class DisjointSets:
    """Disjoint sets of the integers below `count`. The lowest member of a set is its root."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))
        self.sizes = [1] * count  # valid for roots

    def find_root(self, member: int) -> int:
        parents = self._parents
        while parents[member] != member:
            parents[member] = parents[parents[member]]
            member = parents[member]
        return member

    def merge(self, first_root: int, second_root: int) -> int:
        """Merge the sets of two different roots, and return the root of their union."""
        low, high = sorted((first_root, second_root))
        self._parents[high] = low
        self.sizes[low] += self.sizes[high]
        return low

    def iterate_roots(self, pairs: NDArray[np.intp]) -> Iterator[tuple[int, int]]:
        """Yield the current roots of each pair whose members are in different sets."""
        for first, second in pairs:
            roots = self.find_root(int(first)), self.find_root(int(second))
            if roots[0] != roots[1]:
                yield roots

    def list_roots(self) -> NDArray[np.intp]:
        """Return the root of each member."""
        return np.array([self.find_root(member) for member in range(len(self._parents))], np.intp)
