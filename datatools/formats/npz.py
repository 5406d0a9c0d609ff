"""Writes splits into one NumPy archive, as `x_<split>` (N, H, W, C; RGB) and `y_<split>`.

`y_<split>` holds N int64 labels, or N, K float32 targets.
"""

import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from datatools.core.records import Batch, Source, to_nhwc_rgb


class NpzWriter:
    """Buffers the pixels in a temporary file, since an array's header needs their count."""

    def __init__(self, path: Path, split: str, source: Source) -> None:
        self._path, self._split, self._source = path, split, source
        self._pixel_file = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        self._dtype: np.dtype[Any] = np.dtype(np.uint8)
        self._targets: list[NDArray[Any]] = []

    def write_batch(self, batch: Batch) -> None:
        self._pixel_file.write(to_nhwc_rgb(batch.pixels, self._source.channels).tobytes())
        self._dtype = batch.pixels.dtype
        self._targets.append(batch.targets)

    def close(self) -> None:
        target = self._source.target
        targets = np.concatenate(self._targets or [np.empty(0)])
        shape = (len(targets), *self._source.shape)
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": shape}
        with self._pixel_file, zipfile.ZipFile(self._path, "a") as archive:
            with _open_member(archive, f"x_{self._split}") as member:
                np.lib.format.write_array_header_1_0(member, header)
                self._pixel_file.seek(0)
                shutil.copyfileobj(self._pixel_file, member)
            with _open_member(archive, f"y_{self._split}") as member:
                np.save(member, targets.astype(np.int64 if target.is_class else np.float32))
            if "classes.npy" not in archive.namelist():
                with _open_member(archive, "classes") as member:
                    np.save(member, np.array(self._source.classes or target.names))


def _open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    # A bare ZipInfo has a fixed date, so the same records give the same archive.
    return archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True)
