"""Approximate nearest-neighbour search with a random projection forest, in O(n log n) time.

Each tree splits the descriptors recursively at the median of a random projection, and each leaf
is searched exhaustively. Near duplicates are seldom separated in one tree, and almost never in
all. Median splits keep the trees balanced, so large clusters of similar images cost nothing extra.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datatools.duplicates.descriptors import SQUARED_FREQUENCIES
from datatools.utils.progress import Progress

NEIGHBOR_COUNT = 16
_TREE_COUNT = 6
_MAX_LEAF_SIZE = 256
_CHUNK_SIZE = 4096
_MAX_THREADS = 4  # more threads only contend for the GIL

# The fraction of each frequency that is lost when an image of 28 or 32 pixels is halved.
_BLUR_ATTENUATION = 1 - np.exp(-SQUARED_FREQUENCIES / 100)
_MAX_BLUR_FACTOR = 2.0  # as a multiple of _BLUR_ATTENUATION
# Projections use only the lowest frequencies, which blur affects least.
_SPLIT_WEIGHTS = np.exp(-SQUARED_FREQUENCIES[SQUARED_FREQUENCIES < 20] / 20)

Descriptors = NDArray[np.float16]
Indices = NDArray[np.int32]


def find_nearest_neighbors(
    descriptors: Descriptors, candidates: Indices
) -> tuple[Indices, NDArray[np.float32]]:
    """Find the nearest neighbours of each candidate among the other candidates.

    Args:
        descriptors: Shape (N, D).
        candidates: The indices of the descriptors to search.

    Returns:
        Neighbour indices and distances, each of shape (N, NEIGHBOR_COUNT), nearest first. Where
        there are too few neighbours, the distance is infinite.
    """
    neighbors = np.full((len(descriptors), NEIGHBOR_COUNT), -1, np.int32)
    squared_distances = np.full(neighbors.shape, np.inf, np.float32)
    tree_count = _TREE_COUNT if len(candidates) > _MAX_LEAF_SIZE else 1

    def build_tree(seed: int) -> list[Indices]:
        return list(_partition_into_leaves(descriptors, candidates, np.random.default_rng(seed)))

    def search_leaf(leaf: Indices) -> int:
        _update_neighbors(descriptors, leaf, neighbors, squared_distances)
        return len(leaf)

    with (
        Progress("comparing", tree_count * len(candidates), " steps") as progress,
        ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREADS)) as pool,
    ):
        # Leaves of one tree are disjoint, so they run in parallel. Trees must run in order.
        for leaves in pool.map(build_tree, range(tree_count)):
            for leaf_size in pool.map(search_leaf, leaves):
                progress.advance(leaf_size)
    return neighbors, np.sqrt(
        squared_distances.clip(min=0, out=squared_distances), out=squared_distances
    )


def split_into_chunks(array: NDArray[Any]) -> list[NDArray[Any]]:
    """Split `array` along axis 0 into views, to bound the memory of their float32 copies."""
    return np.split(array, range(_CHUNK_SIZE, len(array), _CHUNK_SIZE))


def _partition_into_leaves(
    descriptors: Descriptors, candidates: Indices, rng: np.random.Generator
) -> Iterator[Indices]:
    if len(candidates) <= _MAX_LEAF_SIZE:
        yield candidates
        return
    for half in _split_by_random_projection(descriptors, candidates, rng):
        yield from _partition_into_leaves(descriptors, half, rng)


def _split_by_random_projection(
    descriptors: Descriptors, candidates: Indices, rng: np.random.Generator
) -> list[Indices]:
    low_frequencies = descriptors[:, : len(_SPLIT_WEIGHTS)]
    # The difference of two random points tends to follow the direction of greatest variance.
    first, second = low_frequencies[rng.choice(candidates, 2, replace=False)].astype(np.float32)
    direction = (first - second) * _SPLIT_WEIGHTS**2
    projections = [
        low_frequencies[chunk].astype(np.float32) @ direction
        for chunk in split_into_chunks(candidates)
    ]
    order = np.argpartition(np.concatenate(projections), len(candidates) // 2)
    return np.array_split(candidates[order], 2)


def _update_neighbors(
    descriptors: Descriptors,
    leaf: Indices,
    neighbors: Indices,
    squared_distances: NDArray[np.float32],
) -> None:
    """Compare all pairs in `leaf`, and update `neighbors` and `squared_distances` in place."""
    distances = compute_squared_distances(descriptors[leaf].astype(np.float32))
    np.fill_diagonal(distances, np.inf)
    rows = np.arange(len(leaf))
    new_neighbors, new_distances = (
        np.empty_like(neighbors[leaf]),
        np.empty_like(squared_distances[leaf]),
    )
    for rank in range(NEIGHBOR_COUNT):  # several times faster than argpartition
        nearest = distances.argmin(axis=1)
        new_neighbors[:, rank], new_distances[:, rank] = leaf[nearest], distances[rows, nearest]
        distances[rows, nearest] = np.inf
    new_distances[(new_neighbors[:, :, None] == neighbors[leaf][:, None, :]).any(axis=2)] = np.inf
    merged, merged_distances = (
        np.hstack([neighbors[leaf], new_neighbors]),
        np.hstack([squared_distances[leaf], new_distances]),
    )
    order = np.argsort(merged_distances, axis=1, kind="stable")[:, :NEIGHBOR_COUNT]
    neighbors[leaf] = np.take_along_axis(merged, order, axis=1)
    squared_distances[leaf] = np.take_along_axis(merged_distances, order, axis=1)


def compute_squared_distances(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """Compute pairwise squared distances, discounting differences that blur explains.

    Resizing blurs an image, which can move a small image's descriptor further than an unrelated
    image is. So the difference along two blur directions of the row's image is subtracted.

    Args:
        points: Descriptors of shape (N, D).

    Returns:
        An asymmetric matrix of shape (N, N).
    """
    blur_direction = points * _BLUR_ATTENUATION
    second_direction = blur_direction * _BLUR_ATTENUATION
    max_discount = _MAX_BLUR_FACTOR**2 * _dot_rows(blur_direction, blur_direction)
    blur_direction = _normalize_rows(blur_direction)
    second_direction = _normalize_rows(
        second_direction - _dot_rows(second_direction, blur_direction) * blur_direction
    )
    centered = points - points.mean(axis=0)  # reduces float32 rounding error
    transposed = np.ascontiguousarray(centered.T)
    discount = np.square(blur_direction @ transposed - _dot_rows(blur_direction, centered))
    discount += np.square(second_direction @ transposed - _dot_rows(second_direction, centered))
    squared_norms = _dot_rows(centered, centered)
    distances: NDArray[np.float32] = (-2 * centered) @ transposed
    distances += squared_norms
    distances += squared_norms.T
    distances -= np.minimum(discount, max_discount, out=discount)
    return distances


def _dot_rows(left: NDArray[np.float32], right: NDArray[np.float32]) -> NDArray[np.float32]:
    dots: NDArray[np.float32] = np.einsum("ij,ij->i", left, right)
    return dots[:, None]


def _normalize_rows(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scale each row to unit length. Rows that are only rounding error stay near zero."""
    return np.divide(vectors, np.sqrt(_dot_rows(vectors, vectors) + 1e-6), dtype=np.float32)
