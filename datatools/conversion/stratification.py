"""`--split`: selects the records that leave the training split, by class and by seed."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from datatools.core.splits import SPLITS, parse_split_name
from datatools.errors import DataError


def parse_split_fractions(fractions: Mapping[str, float]) -> dict[str, float]:
    """Validate the value of `--split` and normalize its split names.

    Args:
        fractions: The fraction of each split. One for `train` is optional and must be the rest.

    Returns:
        The fractions of `val` and `test`, in that order.

    Raises:
        DataError: A name is unknown or repeated, or the fractions are out of range.
    """
    held_out = {parse_split_name(name): fraction for name, fraction in fractions.items()}
    train_fraction = held_out.pop("train", None)
    total = sum(held_out.values())
    if (
        None in held_out
        or len(held_out) + (train_fraction is not None) != len(fractions)
        or not (0 < total < 1 and all(fraction > 0 for fraction in held_out.values()))
        or (train_fraction is not None and not math.isclose(train_fraction + total, 1))
    ):
        raise DataError(
            "--split takes fractions for val and test that are above 0 and leave some for train, "
            "such as val=0.1,test=0.1"
        )
    return {split: held_out[split] for split in SPLITS if split in held_out}


def compute_seeded_rank(seed: int, record_id: bytes) -> bytes:
    """Return a pseudorandom sort key that is independent of library versions."""
    return hashlib.sha256(b"%d:%s" % (seed, record_id)).digest()[:12]


def assign_stratified_splits(
    digests: Sequence[bytes], labels: Sequence[int], fractions: Mapping[str, float], seed: int
) -> list[str]:
    """Divide each class by `fractions`, without regard to duplicates.

    Args:
        digests: The digest of each record's image, from which its seeded rank is computed.
        labels: The label of each record.
        fractions: The fraction of each class for val and test.
        seed: The seed of the ranks.

    Returns:
        The name of each record's split.
    """
    indices_by_label: dict[int, list[int]] = defaultdict(list)
    for index, label in enumerate(labels):
        indices_by_label[label].append(index)
    splits = ["train"] * len(labels)
    # Each class's rounding error is carried to the next, so that the totals are correct too.
    rounding_errors = dict.fromkeys(fractions, 0.0)
    for label in sorted(indices_by_label):
        indices = sorted(
            indices_by_label[label], key=lambda index: compute_seeded_rank(seed, digests[index])
        )
        # The last record always stays in train, so that every class is trained on.
        candidates = iter(indices[:-1])
        for split, fraction in fractions.items():
            remaining_quota = rounding_errors[split] + fraction * len(indices)
            while remaining_quota >= 0.5 and (candidate := next(candidates, None)) is not None:
                splits[candidate] = split
                remaining_quota -= 1
            rounding_errors[split] = min(remaining_quota, 0.5)
    return splits
