"""Writes the results of `predict` and `embed` to a NumPy archive."""

import shutil
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from datatools.errors import DataError
from datatools.utils import filesystem
from datatools.utils.environment import StrPath
from trainer.inference.embeddings import Embeddings
from trainer.inference.prediction import Prediction

_PATHS_KEY = "paths"


def write_predictions(filename: StrPath, predictions: Iterable[Prediction]) -> Path:
    """Write an `.npz` file atomically, with `paths` and an array for each output.

    A model without named outputs has `probabilities`, or `values` for regression.
    An output's first axis follows `paths`. If its shape differs between images, each image has its
    own array instead, named `OUTPUT/INDEX`.

    Returns:
        The path of the file.

    Raises:
        DataError: `filename` does not end in `.npz`, or an output is named `paths`.
    """
    path = _resolve_output_path(filename)
    image_paths = []
    rows_by_name: defaultdict[str, list[Any]] = defaultdict(list)
    for prediction in predictions:
        image_paths.append(prediction.path or "")
        for name, row in _get_outputs(prediction).items():
            rows_by_name[name].append(row)
    if _PATHS_KEY in rows_by_name:
        raise DataError(f'the output "{_PATHS_KEY}" has a reserved name; rename it, or use --json')
    arrays: dict[str, NDArray[Any]] = {_PATHS_KEY: np.array(image_paths, str)}
    for name, rows in rows_by_name.items():
        if len(set(map(np.shape, rows))) == 1:
            arrays[name] = np.stack(rows)
        else:
            arrays |= {f"{name}/{index}": row for index, row in enumerate(rows)}
    with _create_archive(path) as archive:
        for name, array in arrays.items():
            with _open_member(archive, name) as member:
                np.save(member, array)
    return path


def write_embeddings(filename: StrPath, batches: Iterable[Embeddings]) -> Path:
    """Write an `.npz` file atomically, with `paths` and `embeddings`, and return its path.

    Args:
        filename: The file.
        batches: At least one batch. They are spooled to disk, so memory does not grow with them.

    Raises:
        DataError: `filename` does not end in `.npz`.
    """
    path, image_paths = _resolve_output_path(filename), list[str]()
    with _create_archive(path) as archive, tempfile.TemporaryFile(dir=path.parent) as spool:
        for batch in batches:
            image_paths += (image_path or "" for image_path in batch.paths)
            spool.write(batch.embeddings.astype("<f4").tobytes())
        shape = len(image_paths), *batch.embeddings.shape[1:]
        with _open_member(archive, _PATHS_KEY) as member:
            np.save(member, np.array(image_paths, str))
        with _open_member(archive, "embeddings") as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)
            spool.seek(0)
            shutil.copyfileobj(spool, member)
    return path


def _resolve_output_path(filename: StrPath) -> Path:
    path = Path(filename).expanduser()
    if path.suffix != ".npz" or path.is_dir():
        raise DataError(f"--out {filename} must name a file that ends in .npz")
    return path


@contextmanager
def _create_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    # `np.savez` takes names as keywords, and so cannot store a blob named "file".
    with (
        filesystem.write_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as archive,
    ):
        yield archive


def _open_member(archive: zipfile.ZipFile, array_name: str) -> IO[bytes]:
    return archive.open(f"{array_name}.npy", "w", force_zip64=True)


def _get_outputs(prediction: Prediction) -> dict[str, Any]:
    if prediction.outputs:
        return prediction.outputs
    if prediction.values is not None:
        return {"values": np.array(list(prediction.values.values()), np.float32)}
    return {"probabilities": prediction.probabilities}
