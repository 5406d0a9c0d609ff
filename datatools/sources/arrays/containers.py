"""Lists the arrays in `.npy`, `.npz` and HDF5 files, without reading their values."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from datatools.errors import DataError
from datatools.sources.archive.base import check_expanded_size, translate_corruption_errors
from datatools.sources.arrays.pixel_format import StoredArray, compute_chunk_size
from datatools.utils import file_types

_MAX_HDF5_READ_BYTES = 128 << 20

_StreamOpener = Callable[[], AbstractContextManager[IO[bytes]]]


def is_array_file(path: Path) -> bool:
    """Whether `path` is a `.npy`, `.npz` or HDF5 file, by its content."""
    return file_types.identify_path(path) in _LISTERS


def is_own_archive(path: Path) -> bool:
    """Whether `convert --npz` wrote `path`. It puts the classes after the first split."""
    if file_types.identify_path(path) != file_types.NPZ:
        return False
    with path.open("rb") as file, ZipFile(file) as zip_file:
        names = " ".join(zip_file.namelist())
    return bool(re.fullmatch(r"x_\w+\.npy y_\w+\.npy classes\.npy( [xy]_\w+\.npy)*", names))


def list_arrays(path: Path) -> dict[str, StoredArray]:
    """Return the arrays of the file at `path` by name. That of a `.npy` file is named "".

    Raises:
        DataError: The file is damaged, or expands past the limits of an archive.
    """
    if not (lister := _LISTERS.get(file_types.identify_path(path))):
        raise DataError(f"{path} is missing, or is not an HDF5 or NumPy file")
    with translate_corruption_errors(path):
        arrays = lister(path)
    byte_count = sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays.values())
    check_expanded_size(path, path.stat().st_size, byte_count)
    return {name: array for name, array in arrays.items() if array.shape}


def _list_npy(path: Path) -> dict[str, StoredArray]:
    return {"": _describe_npy(str(path), partial(path.open, "rb"))}  # type: ignore[arg-type]


def _list_npz(path: Path) -> dict[str, StoredArray]:
    @contextmanager
    def open_member(name: str) -> Iterator[IO[bytes]]:
        with path.open("rb") as file, ZipFile(file) as zip_file, zip_file.open(name) as stream:
            yield stream

    with path.open("rb") as file, ZipFile(file) as zip_file:
        names = [name for name in zip_file.namelist() if name.endswith(".npy")]
    return {
        name[:-4]: _describe_npy(f"{path}: {name[:-4]}", partial(open_member, name))
        for name in names
        if not name.startswith("__MACOSX/")
    }


def _describe_npy(location: str, open_stream: _StreamOpener) -> StoredArray:
    def read_header(stream: IO[bytes]) -> Any:
        try:
            if npy_format.read_magic(stream) == (1, 0):
                return npy_format.read_array_header_1_0(stream)
            return npy_format.read_array_header_2_0(stream)
        except ValueError as error:
            raise EOFError(error) from None

    with open_stream() as stream:
        shape, is_fortran_order, dtype = read_header(stream)

    def iterate_chunks() -> Iterator[NDArray[Any]]:
        if dtype.hasobject:
            raise DataError(
                f"{location} holds pickled Python objects, which could run code. Save it with a "
                "numeric or string dtype, such as array.astype(str)."
            )
        # The rows of a Fortran-order array are not contiguous, so it is read whole.
        chunk_size = max(1, shape[0]) if is_fortran_order else compute_chunk_size(shape, dtype)
        with translate_corruption_errors(location), open_stream() as stream:
            read_header(stream)
            for start in range(0, shape[0], chunk_size):
                chunk_shape = (min(chunk_size, shape[0] - start), *shape[1:])
                byte_count = math.prod(chunk_shape) * dtype.itemsize
                if len(content := stream.read(byte_count)) < byte_count:
                    raise EOFError("it ends before its last row")
                chunk = np.frombuffer(content, dtype)
                yield chunk.reshape(chunk_shape, order="F" if is_fortran_order else "C")

    return StoredArray(location, shape, dtype, iterate_chunks)


def _list_hdf5(path: Path) -> dict[str, StoredArray]:
    import h5py

    def iterate_chunks(name: str) -> Iterator[NDArray[Any]]:
        with translate_corruption_errors(path), path.open("rb") as file, h5py.File(file) as root:
            dataset = root[name]
            if dataset.external or dataset.is_virtual:
                raise DataError(f'{path}: "{name}" is stored in other files; convert those')
            size = compute_chunk_size(dataset.shape, dataset.dtype)
            if dataset.chunks:  # a read of part of a chunk decompresses all of it
                row_bytes = max(1, dataset.nbytes // max(1, len(dataset)))
                aligned_size = math.ceil(size / dataset.chunks[0]) * dataset.chunks[0]
                size = max(size, min(aligned_size, _MAX_HDF5_READ_BYTES // row_bytes))
            for start in range(0, len(dataset), size):
                yield dataset[start : start + size]

    arrays = {}

    def add_array(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape:
            location, chunks = f"{path}: {name}", partial(iterate_chunks, name)
            arrays[name] = StoredArray(location, node.shape, node.dtype, chunks)

    with path.open("rb") as file, h5py.File(file) as root:
        root.visititems(add_array)
    return arrays


_LISTERS: dict[str | None, Callable[[Path], dict[str, StoredArray]]] = {
    file_types.NPY: _list_npy,
    file_types.NPZ: _list_npz,
    file_types.HDF5: _list_hdf5,
}
