"""Writes a split as `<split>/<class>/<index>.png`, with a Caffe list file that keeps its order.

With other targets than classes, the files are `<split>/<index>.png`, and each line of the list has
the K values.
"""

import re
from pathlib import Path

import numpy as np

from datatools.core.records import Batch, Source, to_nhwc_rgb
from datatools.errors import OptionRequiredError
from datatools.images import encoding

CLASSES_FILE = "classes.txt"
_UNSAFE_CHARACTER = re.compile(r'^[. ]|[. ]$|[\x00-\x1f%/\\:*?"<>|]')


def escape_class_name(class_name: str) -> str:
    """Return a class name as one path component, with unsafe characters percent-encoded."""
    return _UNSAFE_CHARACTER.sub(lambda match: f"%{ord(match[0]):02X}", class_name)


class ImageDirectoryWriter:
    def __init__(self, path: Path, split: str, source: Source) -> None:
        self._path, self._source = path, source
        names = [escape_class_name(name) for name in source.classes]
        self._class_directories = (
            [f"{split}/{name}" for name in names] if source.target.is_class else [split]
        )
        for directory in self._class_directories:
            (path / directory).mkdir(parents=True, exist_ok=True)
        lines = (f"{name}\n" for name in source.classes or source.target.names)
        (path / CLASSES_FILE).write_bytes("".join(lines).encode())
        self._list_file = (path / f"{split}.txt").open("w", encoding="utf-8", newline="\n")
        self._record_count = 0

    def write_batch(self, batch: Batch) -> None:
        images = to_nhwc_rgb(batch.pixels, self._source.channels)
        if images.dtype != np.uint8 or images.shape[-1] not in (1, 3):
            raise OptionRequiredError("PNG files cannot hold these records; use --lmdb or --npz")
        for image, label, target in zip(images, batch.labels.tolist(), batch.targets, strict=True):
            name = f"{self._class_directories[label]}/{self._record_count:08d}.png"
            (self._path / name).write_bytes(encoding.encode_image(image, "PNG"))
            self._list_file.write(f"{name} {' '.join(map(str, np.atleast_1d(target)))}\n")
            self._record_count += 1

    def close(self) -> None:
        self._list_file.close()
