"""The names of the splits."""

from collections.abc import Collection

from datatools.errors import DataError

SPLITS = ("train", "val", "test")
_SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def parse_split_name(name: str) -> str | None:
    """Return the canonical name of a split, such as `val` for `Validation`, or None."""
    return _SPLIT_ALIASES.get(name.strip().lower())


def select_main_split(available_splits: Collection[str]) -> str:
    """Return the split that gives a data set's statistics: `train`, or else the first."""
    return "train" if "train" in available_splits else next(iter(available_splits))


def require_split(split: str, available_splits: Collection[str], dataset_name: object) -> None:
    """Raise `DataError` unless `split` is one of `available_splits`."""
    if split not in available_splits:
        raise DataError(
            f'{dataset_name} has no "{split}" split, only {", ".join(available_splits)}'
        )
