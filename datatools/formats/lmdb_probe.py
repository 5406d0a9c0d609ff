"""Detects damaged LMDB pages in a child process.

LMDB aborts the process at a page of zeros, which a bad disk or a broken download leaves. So a child
process iterates over the keys first.
"""

import subprocess
import sys
from functools import lru_cache
from pathlib import Path

from datatools.errors import DataError

_COUNT_SCRIPT = """
import sys, lmdb
environment = lmdb.open(sys.argv[1], map_size=1 << 16, subdir=False, readonly=True, lock=False)
with environment.begin() as transaction:
    print(sum(1 for _ in transaction.cursor().iternext(values=False)))
"""


def check_integrity(data_file: Path, expected_count: int, database_path: Path) -> None:
    """Check that every record of an LMDB can be reached.

    Args:
        data_file: The absolute path of the data file.
        expected_count: The number of records that its header declares.
        database_path: The path to name in the error.

    Raises:
        DataError: The child process fails or counts another number of records.
    """
    status = data_file.stat()
    try:
        _check_record_count(
            data_file, expected_count, (status.st_ino, status.st_size, status.st_mtime_ns)
        )
    except DataError as error:
        raise DataError(
            f"{database_path} is damaged ({error}). Copy or convert it again."
        ) from None


@lru_cache
def _check_record_count(data_file: Path, expected_count: int, file_version: object) -> None:
    """Run the child process. A success is cached for each `file_version`."""
    command = [sys.executable, "-P", "-c", _COUNT_SCRIPT, str(data_file)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise DataError(
            result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
        )
    if (actual_count := int(result.stdout)) != expected_count:
        raise DataError(f"{actual_count:,} of its {expected_count:,} records can be reached")
