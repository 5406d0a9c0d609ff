"""Decides which images are exact or near duplicates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datatools.duplicates.descriptors import SQUARED_FREQUENCIES
from datatools.duplicates.neighbors import (
    NEIGHBOR_COUNT,
    Descriptors,
    Indices,
    compute_squared_distances,
    find_nearest_neighbors,
    split_into_chunks,
)
from datatools.utils.disjoint_sets import DisjointSets

# Ratio test: a duplicate is much nearer than the neighbour _REFERENCE_OFFSET ranks later. This is
# strict in dense clusters, such as MNIST's ones, and lenient among photographs.
_MAX_DISTANCE_RATIO = 0.44
_REFERENCE_OFFSET = 5
# In a small data set a few similar images also pass, so ranks after the first get a stricter test.
_LATER_RANK_FACTOR = 0.6
# Distance thresholds on a scale of 0 to 255, interpolated by the shorter side of the images. They
# are lower for larger images, because each descriptor component averages more pixels.
_IMAGE_SIDES = (28, 56, 224)
_REJECT_DISTANCES = (8.0, 6.0, 3.0)
_ACCEPT_DISTANCES = (2.5, 1.5, 0.8)  # nearer neighbours need no ratio test
# If all images are similar, as from a fixed camera, _ACCEPT_DISTANCES is capped at this fraction
# of their spread.
_MAX_SPREAD_FRACTION = 0.025
_SPREAD_SAMPLE_SIZE = 4096


@dataclass(frozen=True)
class Matches:
    """The matcher's result. Records with equal pixels share an image id, assigned in digest order.

    Image ids therefore depend on neither the order of the records nor their splits.
    """

    image_ids: NDArray[np.intp]  # of each record
    first_records: NDArray[np.intp]  # of each image
    pairs: NDArray[np.intp]  # P, 2: the ids of images that are near copies, nearest first

    def find_components(self) -> NDArray[np.intp]:
        """Return, for each image, the lowest image id that a chain of pairs reaches."""
        components = np.arange(len(self.first_records))
        for members in find_connected_components(self.pairs):
            components[members] = members[0]
        return components

    def list_duplicates(self) -> list[list[int]]:
        """Return the record indices of each component that has two or more records."""
        components = self.find_components()[self.image_ids]
        groups: dict[int, list[int]] = {}
        for index in np.flatnonzero(np.bincount(components)[components] > 1).tolist():
            groups.setdefault(components[index], []).append(index)
        return list(groups.values())


def match_images(
    digests: NDArray[np.void],
    descriptors: Descriptors,
    is_comparable: NDArray[np.bool_],
    image_side: int,
) -> Matches:
    """Find the records that are equal, and those that are near duplicates.

    Args:
        digests: The digest of each record's pixels, shape (N,).
        descriptors: The descriptor of each record, shape (N, D).
        is_comparable: Which records may match without being equal, shape (N,).
        image_side: The median shorter side of the images, in pixels.

    Returns:
        The image id of each record, and the pairs of near-duplicate images.
    """
    _, first_records, image_ids = np.unique(digests, return_index=True, return_inverse=True)
    # Equal images are searched once, so they cannot displace a near duplicate from the neighbours.
    candidates = first_records[is_comparable[first_records]].astype(np.int32)
    pairs, distances = _find_near_duplicate_pairs(descriptors, candidates, image_side)
    pairs = image_ids[pairs]
    return Matches(image_ids, first_records, pairs[np.lexsort((*pairs.T, distances))])


def have_common_original(descriptors: Descriptors, image_side: int) -> bool:
    """Return whether one of the images is near enough to all others to be their original."""
    squared_distances = compute_squared_distances(descriptors.astype(np.float32))
    radius_squared = np.minimum(squared_distances, squared_distances.T).max(axis=1).min()
    return bool(radius_squared <= np.interp(image_side, _IMAGE_SIDES, _REJECT_DISTANCES) ** 2)


def _find_near_duplicate_pairs(
    descriptors: Descriptors, candidates: Indices, image_side: int
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    if len(candidates) < 2:
        return np.empty((0, 2), np.intp), np.empty(0, np.float32)
    neighbors, distances = find_nearest_neighbors(descriptors, candidates)
    reject_distance = np.interp(image_side, _IMAGE_SIDES, _REJECT_DISTANCES)
    accept_distance = np.interp(image_side, _IMAGE_SIDES, _ACCEPT_DISTANCES)
    accept_distance = np.minimum(
        accept_distance, _MAX_SPREAD_FRACTION * _estimate_spread(descriptors, candidates)
    )
    thresholds = np.full(len(distances), accept_distance, np.float32)
    for rank, distance in enumerate(distances.T):
        reference_distance = distances[:, min(rank + _REFERENCE_OFFSET, NEIGHBOR_COUNT - 1)]
        factor = _LATER_RANK_FACTOR if rank else 1
        limit = factor * np.minimum(_MAX_DISTANCE_RATIO * reference_distance, reject_distance)
        np.maximum(thresholds, distance, out=thresholds, where=distance < limit)
    # Low-contrast images are all close to each other, so the contrast also limits the distance.
    is_similar = distances < _MAX_DISTANCE_RATIO * _compute_contrasts(descriptors)[:, None]
    rows, ranks = np.nonzero(is_similar & (distances <= thresholds[:, None]))
    return np.column_stack([rows, neighbors[rows, ranks]]), distances[rows, ranks]


def _estimate_spread(descriptors: Descriptors, candidates: Indices) -> float:
    """Return the 95th percentile of the distance to the median descriptor, over a sample."""
    stride = 1 + len(candidates) // _SPREAD_SAMPLE_SIZE
    points = descriptors[candidates[::stride]].astype(np.float32)
    return float(np.percentile(np.linalg.norm(points - np.median(points, axis=0), axis=1), 95))


def _compute_contrasts(descriptors: Descriptors) -> NDArray[np.float32]:
    """Return the norm of each descriptor without its zero-frequency components."""
    details = (
        chunk[:, SQUARED_FREQUENCIES > 0].astype(np.float32)
        for chunk in split_into_chunks(descriptors)
    )
    return np.concatenate([np.linalg.norm(detail, axis=1) for detail in details])


def find_connected_components(pairs: NDArray[np.intp]) -> list[list[int]]:
    """Return the components of the graph with edges `pairs`, each sorted, in ascending order."""
    members = np.unique(pairs).tolist()
    forest = DisjointSets(max(members, default=-1) + 1)
    for first_root, second_root in forest.iterate_roots(pairs):
        forest.merge(first_root, second_root)
    groups: dict[int, list[int]] = {}
    for member in members:
        groups.setdefault(forest.find_root(member), []).append(member)
    return list(groups.values())
