"""Compares and reports the names of the groups of `--group-column`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from datatools.utils.formatting import format_truncated_list, pluralize

_MAX_LISTED_GROUPS = 5
_INTEGER = re.compile(r"0*(\d+)([.,]0{1,2})?")


def compute_group_key(group_name: str) -> str:
    """Return a key that is equal for the spellings of one group: `P1` and `p1`, `007` and `7.0`."""
    key = unicodedata.normalize("NFKC", group_name).casefold()
    return match[1] if (match := _INTEGER.fullmatch(key)) else key


def find_shared_groups(groups_by_split: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """Return the splits of each group that is in more than one."""
    names: dict[str, str] = {}
    splits_by_key: dict[str, dict[str, None]] = defaultdict(dict)
    for split, group_names in groups_by_split.items():
        for name in sorted(set(group_names)):
            names.setdefault(key := compute_group_key(name), name)
            splits_by_key[key][split] = None
    return {names[key]: list(splits) for key, splits in splits_by_key.items() if len(splits) > 1}


def describe_shared_groups(shared_groups: Mapping[str, Sequence[str]]) -> str:
    """Format the result of `find_shared_groups` as in `1 group: "p7" (train, test)`."""
    entries = [f'"{name}" ({", ".join(splits)})' for name, splits in shared_groups.items()]
    return (
        f"{pluralize(len(entries), 'group')}: {format_truncated_list(entries, _MAX_LISTED_GROUPS)}"
    )
