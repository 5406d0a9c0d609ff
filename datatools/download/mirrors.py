"""Downloads one file from a list of mirrors, with retries, failover and verification."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from datatools.download import checksums
from datatools.download.catalog import CatalogFile
from datatools.download.http import (
    LowSpeedTimeout,
    MirrorBusyError,
    RangeNotSatisfiableError,
    TooSlowError,
    TransferError,
    redact_url,
    transfer_file,
)
from datatools.errors import DataError
from datatools.utils import filesystem
from datatools.utils.log import get_logger

logger = get_logger(__name__)

DEFAULT_TIMEOUT = LowSpeedTimeout(min_rate=100_000, seconds=15)
FALLBACK_TIMEOUT = LowSpeedTimeout(min_rate=1_000, seconds=30)
MAX_RETRIES = 3  # for each mirror that answers HTTP 429 or 503
MAX_RETRY_DELAY = 120  # seconds; a mirror that asks for more is dropped
_MAX_RESUME_ATTEMPTS = 8


class SlowMirrorError(DataError):
    """No mirror delivered the file, but one that was too slow may still do so."""


def download_from_mirrors(
    file: CatalogFile,
    output_directory: Path,
    mirrors: Sequence[str],
    relative_path: str,
    *,
    accept_slow: bool = True,
) -> None:
    """Put a verified file in a directory, from the first mirror that delivers it.

    Args:
        file: The file's name, size and checksum.
        output_directory: The directory that receives the file.
        mirrors: URLs or directories, in the order in which they are tried.
        relative_path: The file's path under each mirror.
        accept_slow: Whether to return to the slow mirrors once the others have failed.

    Raises:
        SlowMirrorError: Only a slow mirror is left, and `accept_slow` is false.
        DataError: Every mirror failed.
    """
    target = output_directory / file.name
    if checksums.has_expected_checksum(target, file):
        return
    if target.exists():
        logger.info(f"{target} does not match its checksum; fetching it again")
    partial_path = output_directory / f"{file.name}.part"
    failures: dict[str, str] = {}
    retry_counts: Counter[str] = Counter()
    error_type = DataError
    initial_timeout = FALLBACK_TIMEOUT if accept_slow and len(mirrors) == 1 else DEFAULT_TIMEOUT
    queue = [(mirror, initial_timeout, 0.0) for mirror in mirrors]
    while queue:
        # A mirror that is only busy comes before one that is slow.
        queue.sort(key=lambda attempt: attempt[1] is FALLBACK_TIMEOUT)
        mirror, timeout, retry_time = queue.pop(0)
        if (delay := retry_time - time.monotonic()) > 0:
            logger.info(f"waiting {delay:.0f} s for {redact_url(mirror)}")
            time.sleep(delay)
        logger.info(f"fetching {file.name} from {redact_url(mirror)}")
        try:
            _download_and_verify(mirror, relative_path, file, partial_path, timeout)
        except TransferError as error:
            failures[mirror] = f"  {redact_url(mirror)}: {error}"
            if isinstance(error, MirrorBusyError):
                retry_counts[mirror] += 1
                if retry_counts[mirror] <= MAX_RETRIES and error.retry_delay <= MAX_RETRY_DELAY:
                    queue.append((mirror, timeout, time.monotonic() + error.retry_delay))
            elif isinstance(error, TooSlowError) and not accept_slow:
                error_type = SlowMirrorError
            # If no other mirror is faster, the user's connection is slow: retry at a lower rate.
            elif isinstance(error, TooSlowError) and timeout is DEFAULT_TIMEOUT:
                queue.append((mirror, FALLBACK_TIMEOUT, 0.0))
            if queue or not accept_slow:
                logger.info(failures[mirror])
        else:
            filesystem.fsync_path(partial_path)
            partial_path.replace(target)
            return
    raise error_type("\n".join([f"could not fetch {file.name}", *failures.values()]))


def _download_and_verify(
    mirror: str, relative_path: str, file: CatalogFile, partial_path: Path, timeout: LowSpeedTimeout
) -> None:
    """Complete `partial_path` from one mirror, resuming while each attempt adds bytes."""
    for _ in range(_MAX_RESUME_ATTEMPTS):
        initial_size = _get_file_size(partial_path)
        try:
            if initial_size < file.size:
                transfer_file(mirror, relative_path, file, partial_path, timeout)
        except RangeNotSatisfiableError:
            partial_path.unlink()
            continue
        except TransferError as error:
            if isinstance(error, TooSlowError) or _get_file_size(partial_path) <= initial_size:
                raise
            continue
        digest = checksums.compute_sha256(partial_path)
        if digest == file.sha256:
            return
        partial_path.unlink()
        # After a resume the earlier bytes may be the wrong ones, so restart from offset 0.
        if not initial_size:
            raise TransferError(f"its file has the SHA-256 {digest}, not {file.sha256}")
    raise TransferError(f"the connection broke {_MAX_RESUME_ATTEMPTS} times")


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
