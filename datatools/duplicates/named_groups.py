"""Combines the groups of `--group-column` with the groups of duplicate images."""

import numpy as np
from numpy.typing import NDArray

from datatools.core.group_names import compute_group_key
from datatools.utils.disjoint_sets import DisjointSets


def compute_name_ids(group_names: NDArray[np.object_]) -> NDArray[np.intp]:
    """Return an integer for each record that is equal for the records of one group."""
    names = group_names.tolist()
    ids_by_key: dict[str, int] = {}
    ids_by_name = {
        name: ids_by_key.setdefault(compute_group_key(name), len(ids_by_key))
        for name in dict.fromkeys(names)
    }
    return np.array([ids_by_name[name] for name in names], np.intp)


def merge_named_groups(
    group_ids: NDArray[np.intp], group_names: NDArray[np.object_] | None
) -> NDArray[np.intp]:
    """Merge the duplicate groups that contain records of one named group.

    Args:
        group_ids: The duplicate group of each record.
        group_names: The group name of each record, or None if there are none.

    Returns:
        For each record, the lowest of the merged ids.
    """
    if group_names is None:
        return group_ids
    name_ids = compute_name_ids(group_names)
    first_records = np.unique(name_ids, return_index=True)[1]
    pairs = np.column_stack([group_ids, group_ids[first_records][name_ids]])
    forest = DisjointSets(int(group_ids.max()) + 1)
    for first_root, second_root in forest.iterate_roots(pairs):
        forest.merge(first_root, second_root)
    return forest.list_roots()[group_ids]
