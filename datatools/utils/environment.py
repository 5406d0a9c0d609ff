"""The environment variables that locate data sets and mirrors."""

import os
from pathlib import Path

StrPath = str | os.PathLike[str]


def get_data_root() -> Path:
    """Return `DATATOOLS_ROOT`, the directory that holds one directory for each data set."""
    return Path(os.environ.get("DATATOOLS_ROOT") or "data").expanduser()


def get_default_mirror() -> str | None:
    """Return `DATATOOLS_MIRROR`, or None if it is unset or empty."""
    return os.environ.get("DATATOOLS_MIRROR") or None
