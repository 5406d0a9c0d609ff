"""Computes the groups of duplicate records that must share a split.

A group is a connected component of matches. Frames of a video or of a fixed camera chain into
components that are too large for any split, so those are cut at their weakest matches.

The groups depend only on the images and labels of the whole data set, not on their order or
their splits. So `convert --split` can cache the same groups that a later run would compute.
"""

import numpy as np
from numpy.typing import NDArray

from datatools.core.annotations import concatenate_annotations
from datatools.core.statistics import Fingerprint
from datatools.duplicates.image_index import ImageIndex
from datatools.duplicates.matching import Matches, have_common_original
from datatools.duplicates.named_groups import merge_named_groups
from datatools.errors import DataError
from datatools.formats.annotations import read_annotations
from datatools.storage import group_cache
from datatools.storage.dataset import Dataset
from datatools.utils.disjoint_sets import DisjointSets
from datatools.utils.log import get_logger

logger = get_logger(__name__)

# Sizes count distinct images. A component is oversized above this fraction of a class, and is cut
# if such components are most of the class. Otherwise the rest of the class can fill the splits.
_MAX_CLASS_FRACTION = 1 / 8
_MAX_COPIES = 32  # up to this many copies of one original are never cut
_SEGMENTS_PER_CLASS = 40
_MIN_SEGMENT_SIZE = 2


def get_group_ids(dataset: Dataset) -> dict[str, NDArray[np.intp]]:
    """Return the group id of each record, by split, from the cache or else from the matcher.

    Duplicates share an id, and so do the records of one group of `--group-column`.

    Args:
        dataset: A data set that is stored as LMDBs.

    Raises:
        DataError: A record cannot be read, or a split is not what the manifest describes.
    """
    manifest = dataset.manifest
    cache_paths = group_cache.list_cache_paths(manifest, None if dataset.in_place else dataset.path)
    lmdb_paths = {split: dataset.get_lmdb_path(split) for split in manifest.splits}
    annotations = {split: read_annotations(path) for split, path in lmdb_paths.items()}
    if (group_ids := group_cache.load_group_ids(cache_paths, manifest)) is None:
        fingerprints = {split: Fingerprint() for split in manifest.splits}
        index = ImageIndex(lmdb_paths, lambda split, batch: fingerprints[split].add_batch(batch))
        for split, fingerprint in fingerprints.items():
            fingerprint.add_annotations(annotations[split])
            dataset.require_fingerprint(split, str(fingerprint))
        group_ids = compute_group_ids(index)
        group_cache.save_group_ids(cache_paths, manifest, group_ids)
    if (group_names := concatenate_annotations(list(annotations.values())).groups) is not None:
        if len(group_names) != len(group_ids):
            raise DataError(
                f"{dataset.location} does not have a group for each record. Convert it again "
                "with --group-column for every split."
            )
        group_ids = merge_named_groups(group_ids, group_names)
    ends = np.cumsum([summary.count for summary in manifest.splits.values()])
    return dict(zip(manifest.splits, np.split(group_ids, ends[:-1]), strict=True))


def compute_group_ids(index: ImageIndex) -> NDArray[np.intp]:
    """Return the group id of each record in `index`."""
    matches = index.matches
    groups = matches.find_components()
    image_labels = np.full(len(groups), index.labels.max())
    np.minimum.at(image_labels, matches.image_ids, index.labels)
    _, classes, class_sizes = np.unique(image_labels, return_inverse=True, return_counts=True)
    is_cut = _find_oversized_chains(index, groups, classes, class_sizes)
    if is_cut.any():
        size_limits = np.maximum(class_sizes // _SEGMENTS_PER_CLASS, _MIN_SEGMENT_SIZE)[classes]
        segments = _cut_chains(matches.pairs[is_cut[matches.pairs[:, 0]]], size_limits)
        groups = np.where(is_cut, segments, groups)
        logger.info(
            f"{is_cut.sum():,} images are look-alike frames, too many for one split; they are "
            f"divided as {len(np.unique(groups[is_cut])):,} groups of the most similar ones"
        )
    return groups[matches.image_ids]


def find_inherited_splits(
    matches: Matches, group_ids: NDArray[np.intp], split_masks: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return, for each record, the splits of the most similar image that has a split.

    Args:
        matches: The matches among the records.
        group_ids: The group id of each record.
        split_masks: For each record, a bit for its split, or 0 if it has none yet.

    Returns:
        A bit mask for each record. It is 0 if nothing in the record's group has a split or matches
        a record that has, and has several bits if equal images are in several splits.
    """
    masks = np.zeros(len(matches.first_records), np.intp)
    np.bitwise_or.at(masks, matches.image_ids, split_masks)
    groups = group_ids[matches.first_records][matches.pairs]
    is_followed = (groups[:, 0] == groups[:, 1]) | masks[matches.pairs].any(axis=1)
    forest, root_masks = DisjointSets(len(masks)), masks.tolist()
    for first_root, second_root in forest.iterate_roots(matches.pairs[is_followed]):
        if not (root_masks[first_root] and root_masks[second_root]):
            root_masks[forest.merge(first_root, second_root)] = (
                root_masks[first_root] | root_masks[second_root]
            )
    return np.array(root_masks, np.intp)[forest.list_roots()][matches.image_ids]


def _find_oversized_chains(
    index: ImageIndex,
    components: NDArray[np.intp],
    classes: NDArray[np.intp],
    class_sizes: NDArray[np.intp],
) -> NDArray[np.bool_]:
    """Return which images are in a component that must be cut."""
    _, cells, cell_sizes = np.unique(
        components * len(class_sizes) + classes, return_inverse=True, return_counts=True
    )
    limits = np.maximum(_MAX_CLASS_FRACTION * class_sizes, _MIN_SEGMENT_SIZE)
    is_oversized = cell_sizes[cells] > limits[classes]
    order = np.argsort(components, kind="stable")
    sizes = np.bincount(components)
    ends = sizes.cumsum()
    # A chain through many tiny classes is oversized for the whole set, though for none of them.
    is_oversized |= sizes[components] > max(_MAX_CLASS_FRACTION * len(components), _MAX_COPIES)
    for component in np.unique(components[is_oversized]).tolist():
        if sizes[component] <= _MAX_COPIES:
            members = order[ends[component] - sizes[component] : ends[component]]
            descriptors = index.descriptors[index.matches.first_records[members]]
            if have_common_original(descriptors, index.median_side):
                is_oversized[members] = False
    is_dominated = 2 * np.bincount(classes, is_oversized) > class_sizes
    return np.isin(components, components[is_oversized & is_dominated[classes]])


def _cut_chains(pairs: NDArray[np.intp], size_limits: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return each image's segment: single linkage, nearest pairs first, up to a size limit."""
    forest, limits = DisjointSets(len(size_limits)), size_limits.tolist()
    sizes = forest.sizes
    for first_root, second_root in forest.iterate_roots(pairs):
        if sizes[first_root] + sizes[second_root] <= (
            limit := min(limits[first_root], limits[second_root])
        ):
            limits[forest.merge(first_root, second_root)] = limit
    # A re-saved frame is often further from its original than the next frame is, and so finds
    # that segment full. Singletons may therefore grow a segment to twice its limit.
    for first_root, second_root in forest.iterate_roots(pairs):
        smaller, larger = sorted((sizes[first_root], sizes[second_root]))
        if smaller == 1 and larger < 2 * (limit := min(limits[first_root], limits[second_root])):
            limits[forest.merge(first_root, second_root)] = limit
    return forest.list_roots()
