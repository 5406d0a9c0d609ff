"""Fetches a catalog set's files into its cache directory."""

import itertools
from pathlib import Path

from datatools.download import catalog, checksums
from datatools.download.catalog import CatalogEntry
from datatools.errors import DataError
from datatools.utils import filesystem
from datatools.utils.environment import StrPath, get_data_root, get_default_mirror


def fetch(name: str, *, mirror: StrPath | None = None) -> list[Path]:
    """Return the verified files of a catalog data set, after downloading those that are missing.

    Args:
        name: A name in `CATALOG`.
        mirror: The only URL or directory to download from. The default is `DATATOOLS_MIRROR`, or
            else the catalog's URLs.

    Raises:
        DataError: `name` is unknown, or no mirror delivers the files.
    """
    entry = catalog.get_entry(name)
    directory = entry.embedded_in or get_data_root() / entry.name / "downloads"
    for edition in entry.editions:
        if all(checksums.has_expected_checksum(directory / file.name, file) for file in edition):
            return [directory / file.name for file in edition]
    if entry.embedded_in:
        raise DataError(f"the files in {directory} are damaged; install demitasse again")
    with filesystem.lock_directory(directory):
        return _fetch_any_edition(entry, directory, str(mirror) if mirror else get_default_mirror())


def _fetch_any_edition(entry: CatalogEntry, directory: Path, mirror: str | None) -> list[Path]:
    # This imports requests, which a full cache does not need.
    from datatools.download.mirrors import SlowMirrorError, download_from_mirrors

    failures = []
    # A slow mirror is waited for only after every mirror of every edition has been tried.
    queue = [(edition, len(entry.editions) == 1 or bool(mirror)) for edition in entry.editions]
    while queue:
        edition, accept_slow = queue.pop(0)
        try:
            for file in edition:
                relative_path = f"{entry.name}/{file.name}" if mirror else file.name
                mirrors = [mirror] if mirror else file.mirrors
                download_from_mirrors(
                    file, directory, mirrors, relative_path, accept_slow=accept_slow
                )
        except SlowMirrorError:
            queue.append((edition, True))
        except DataError as error:
            failures.append(str(error))
        else:
            for file in itertools.chain(*entry.editions):
                (directory / f"{file.name}.part").unlink(missing_ok=True)
            return [directory / file.name for file in edition]
    raise DataError(
        "\n".join(failures)
        + "\nRun the command again to resume, name another mirror in DATATOOLS_MIRROR, or use "
        f"files that you have with `datatools convert {entry.name} --from DIR`."
    )
