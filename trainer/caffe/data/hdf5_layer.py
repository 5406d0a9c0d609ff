"""The HDF5Data layer: each top is the dataset of the same name in a list of HDF5 files."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path

import h5py
import numpy as np
from keras import ops

from datatools.errors import DataError
from trainer.caffe.net.blobs import NCHW_TO_NHWC, Shape, Tensor, format_shape
from trainer.caffe.proto import text_parser
from trainer.caffe.proto.net_pb2 import Layer
from trainer.data import rng
from trainer.data.datasets import Arrays
from trainer.data.samplers import Indices, InOrder, Shuffled
from trainer.errors import RecipeError


class HDF5Layer:
    """A `DataLayer` that reads one file after another, and holds at most two in memory.

    As in Caffe, `shuffle` permutes the files in each epoch, and the rows within each file.

    Raises:
        RecipeError: The layer's settings are invalid, or a file is missing.
        DataError: A file is damaged, or its datasets do not match the tops.
    """

    def __init__(self, layer: Layer, seed: int) -> None:
        settings = layer.hdf5_data_param
        self.batch_size, self._names, self._seed = settings.batch_size, list(layer.top), seed
        if not self.batch_size:
            raise RecipeError("batch_size=0 must be at least 1")
        if layer.bottom or not layer.top:
            raise RecipeError(
                f"expected no bottom and at least 1 top, but got bottom={list(layer.bottom)} and "
                f"top={list(layer.top)}"
            )
        source = text_parser.require_file(settings.source)
        if h5py.is_hdf5(source):
            raise RecipeError(
                f'source="{settings.source}" is an HDF5 file, but must be a text file that lists '
                "HDF5 files"
            )
        self._paths = [
            text_parser.require_file(Path(settings.root_folder, os.fsdecode(name)))
            for name in source.read_bytes().split()
        ]
        shapes_by_file = [self._read_shapes(path) for path in self._paths]
        self._row_counts = np.array([shapes[0][0] for shapes in shapes_by_file], np.int64)
        self.record_count = int(self._row_counts.sum())
        if not self.record_count:
            raise DataError(f'source="{settings.source}" lists no file that has rows')
        self.top_shapes = [(self.batch_size, *shape[1:]) for shape in shapes_by_file[0]]
        for path, shapes in zip(self._paths, shapes_by_file, strict=True):
            for name, shape, top_shape in zip(self._names, shapes, self.top_shapes, strict=True):
                if shape != (expected := (shapes[0][0], *top_shape[1:])):
                    raise DataError(
                        f'{path}: the dataset "{name}" has shape {format_shape(shape)}, but '
                        f"{format_shape(expected)} is expected"
                    )
        self._sampler = Shuffled() if settings.shuffle else InOrder()
        self._get_file_arrays = lru_cache(maxsize=2)(self._read_file_arrays)

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the values of the tops in all files."""
        digest = hashlib.sha256()
        for file_index in range(len(self._paths)):
            for array in self._get_file_arrays(file_index).values():
                digest.update(repr(array.shape).encode())
                digest.update(array.data)
        return digest.hexdigest()

    def read_batches(self, batch_indices: Indices) -> Arrays:
        positions = batch_indices[:, None] * self.batch_size + np.arange(self.batch_size)
        arrays = {
            str(top_index): np.empty((len(batch_indices), *shape), np.float32)
            for top_index, shape in enumerate(self.top_shapes)
        }
        epochs, offsets = np.divmod(positions, self.record_count)
        file_count = len(self._paths)
        for epoch in np.unique(epochs).tolist():
            file_positions = epoch * file_count + np.arange(file_count)
            file_order = self._sampler(file_positions, file_count, self._seed)
            stops = self._row_counts[file_order].cumsum()
            ranks = np.where(epochs == epoch, np.searchsorted(stops, offsets, "right"), -1)
            for rank in np.unique(ranks[ranks >= 0]).tolist():
                file_index, selected = int(file_order[rank]), ranks == rank
                row_count = int(self._row_counts[file_index])
                row_positions = (epoch + 1) * row_count + offsets[selected] - stops[rank]
                file_seed = int(rng.generate_bits(self._seed, "hdf5 rows", file_index))
                rows = self._sampler(row_positions, row_count, file_seed)
                for key, values in self._get_file_arrays(file_index).items():
                    arrays[key][selected] = values[rows]
        return arrays

    def compute_tops(self, arrays: dict[str, Tensor]) -> list[Tensor]:
        tops = (ops.convert_to_tensor(arrays[str(index)]) for index in range(len(self._names)))
        return [ops.transpose(top, NCHW_TO_NHWC) if len(top.shape) == 4 else top for top in tops]

    def _read_shapes(self, path: Path) -> list[Shape]:
        with _open_hdf5(path) as file:
            for name in self._names:
                item = file.get(name)
                if not isinstance(item, h5py.Dataset):
                    raise DataError(f'{path} has no dataset for top="{name}"; it has {list(file)}')
                if not item.shape or item.dtype.kind not in "fiu":
                    raise DataError(
                        f'{path}: the dataset "{name}" must be an array of numbers, but has shape '
                        f"{item.shape} and dtype {item.dtype}"
                    )
            return [file[name].shape for name in self._names]

    def _read_file_arrays(self, file_index: int) -> Arrays:
        with _open_hdf5(self._paths[file_index]) as file:
            return {
                str(top_index): np.asarray(file[name], np.float32)
                for top_index, name in enumerate(self._names)
            }


@contextmanager
def _open_hdf5(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path) as file:
            yield file
    except OSError as error:
        raise DataError(f"{path} is damaged, or is not an HDF5 file ({error})") from None
