"""Finds the image file that a table refers to by its ID: a path without the extension."""

import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from datatools.sources.file_listing import FINAL_IMAGE_SUFFIX
from datatools.utils.virtual_paths import scan_directory


class ImageIdIndex:
    """The image files under a root, by ID. Each directory is listed once."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._suffixes_by_directory: dict[str, dict[str, list[str]]] = {}

    def find_filenames(self, image_id: str) -> list[str]:
        """Return `image_id` with the extension of each image file that matches it."""
        directory, separator, stem = image_id.replace("\\", "/").rpartition("/")
        directory += separator
        if directory not in self._suffixes_by_directory:
            self._suffixes_by_directory[directory] = self._list_suffixes_by_stem(directory)
        suffixes = self._suffixes_by_directory[directory].get(
            unicodedata.normalize("NFC", stem), []
        )
        return [image_id + suffix for suffix in suffixes]

    def _list_suffixes_by_stem(self, directory: str) -> dict[str, list[str]]:
        path = Path(self._root + directory)
        suffixes = defaultdict(list)
        with suppress(OSError, ValueError):
            if Path(directory).is_absolute() and not path.is_dir():
                path = Path(directory)
            for name in sorted(entry.name for entry in scan_directory(path)):
                if match := FINAL_IMAGE_SUFFIX.search(name):
                    stem = unicodedata.normalize("NFC", name[: match.start()])
                    suffixes[stem].append(match[0])
        return suffixes
