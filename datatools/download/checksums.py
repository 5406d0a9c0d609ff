"""Checks files against the catalog's sizes and SHA-256 checksums."""

import hashlib
from pathlib import Path

from datatools.download.catalog import CatalogFile


def compute_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def has_expected_checksum(path: Path, file: CatalogFile) -> bool:
    return (
        path.is_file() and path.stat().st_size == file.size and compute_sha256(path) == file.sha256
    )
