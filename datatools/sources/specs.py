"""Parses and formats source specifications: one path, or one path for each split."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeIs

from datatools.core.splits import SPLITS, parse_split_name
from datatools.errors import DataError
from datatools.formats.lmdb_reader import DATA_FILE
from datatools.utils.environment import StrPath

SourceSpec = StrPath | Mapping[str, StrPath]
# `(images, labels)`, such pairs by split name, or a training pair and a test pair.
ArraySource = tuple[Any, Any] | Mapping[str, tuple[Any, Any]]
SplitPaths = dict[str | None, Path]  # by split; a single path under None if no split is named

ARRAY_DATASET_NAME = "arrays"

_ASSIGNMENT_SYNTAX = "train=PATH val=PATH test=PATH"
_ASSIGNMENT_SEPARATOR = re.compile(r",\s*(?=\w+=)")


def is_array_source(source: object) -> TypeIs[ArraySource]:
    """Whether `source` holds arrays, and not paths."""
    values = source.values() if isinstance(source, Mapping) else [source]
    return any(isinstance(value, tuple | list) or hasattr(value, "shape") for value in values)


def parse_split_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Parse arguments of the form `SPLIT=PATH`.

    Args:
        assignments: Strings such as `train=a.txt`.

    Returns:
        Each path by its split name, which is not yet validated.

    Raises:
        DataError: An assignment is malformed, or repeats a name.
    """
    paths: dict[str, str] = {}
    for assignment in assignments:
        split, equals_sign, path = assignment.partition("=")
        if not (equals_sign and path) or split in paths:
            raise DataError(f'"{assignment}" does not fit the form {_ASSIGNMENT_SYNTAX}')
        paths[split] = path
    return paths


def parse_source_spec(spec: SourceSpec) -> SplitPaths:
    """Parse a source specification.

    Args:
        spec: A path, a mapping from split names to paths, or a string such as `train=a,val=b`.

    Returns:
        The paths in the order of `SPLITS`, or a single path under the key None.

    Raises:
        DataError: The path is empty, or a split name is unknown or repeated.
    """
    if isinstance(spec, str) and re.match(r"\w+=", spec) and not os.path.lexists(spec):
        spec = parse_split_assignments(_ASSIGNMENT_SEPARATOR.split(spec))
    if not isinstance(spec, Mapping):
        if not os.fspath(spec):
            raise DataError("the source's path is empty")
        return {None: Path(spec).expanduser()}
    paths = {parse_split_name(name): Path(path).expanduser() for name, path in spec.items()}
    if not paths or None in paths or len(paths) < len(spec):
        raise DataError(
            f"the splits are {', '.join(spec)}; name each at most once, as {_ASSIGNMENT_SYNTAX}"
        )
    return {split: paths[split] for split in SPLITS if split in paths}


def format_absolute_spec(paths: SplitPaths) -> str:
    """Return a specification of `paths` that is independent of the working directory."""
    return ",".join(
        f"{split}={path.resolve()}" if split else str(path.resolve())
        for split, path in paths.items()
    )


def derive_dataset_name(paths: SplitPaths) -> str:
    """Return `photos` for `photos/`, `photos.csv`, `photos_lmdb` or `train=photos/train`."""
    split, path = next(iter(paths.items()))
    path = Path(os.path.normpath(path.absolute()))
    path = path.parent if path.name == DATA_FILE else path
    name = re.sub(r"[-_.]lmdb$", "", path.name if path.is_dir() else path.stem)
    name = name.removesuffix(".tar")
    if split:
        stem, last_word = re.split(r"[-_.]?(?=[^-_.]*$)", name, maxsplit=1)
        name = (stem or path.parent.name) if parse_split_name(last_word) else name
    safe_characters = (c if c.isprintable() and c not in "\\:" else "_" for c in name.lstrip("."))
    return "".join(safe_characters) or "images"
