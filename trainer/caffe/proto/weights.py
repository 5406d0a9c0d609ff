"""`.caffemodel` and `.solverstate` files, binary and HDF5, as arrays in Caffe's axis order."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from datatools.errors import DataError
from datatools.formats.binaryproto import blob_to_array, fill_blob
from datatools.utils import filesystem
from trainer.caffe.proto import legacy
from trainer.caffe.proto.net_pb2 import Net, SolverState, StoredNet
from trainer.errors import RunError
from trainer.models.weight_formats import identify_foreign_format

# Limits that keep a damaged HDF5 file from causing a huge allocation.
_MAX_OMITTED_BLOBS = 9
_MAX_COMPRESSION_RATIO = 1000

Array = NDArray[Any]
Blobs = Mapping[str, Sequence[Array]]
"""Each layer's blobs, by layer name. A blob that the file omits is an empty array."""


@dataclass(frozen=True)
class LayerWeights:
    """A layer as it is stored in a caffemodel."""

    name: str
    type: str
    blobs: list[Array]


@dataclass(frozen=True)
class SolverCheckpoint:
    """The contents of a solverstate.

    Attributes:
        iteration: The number of completed iterations.
        model_path: The path of its caffemodel, as it was when the file was written.
        current_step: The number of learning-rate decays so far.
        history: The optimizer's slot variables.
    """

    iteration: int
    model_path: str
    current_step: int
    history: list[Array]


def read_model(path: Path) -> Blobs:
    """Read the blobs of a binary or HDF5 caffemodel.

    Raises:
        RunError: The file is damaged, or is not a caffemodel.
    """
    if not h5py.is_hdf5(path):
        return {layer.name: layer.blobs for layer in read_layers(path)}
    with _translate_read_errors(path, "caffemodel"), h5py.File(path) as file:
        if "data" not in file and "history" not in file:  # a solverstate has its own hint
            raise RunError(f"{path} is an HDF5 file with no Caffe layers, such as a Keras file")
        items: dict[str, Any] = {}
        file["data"].visititems(lambda name, item: items.update({name: item}))
        return {
            name: _read_hdf5_blobs(item, path)
            for name, item in items.items()
            if isinstance(item, h5py.Group)
        }


def read_layers(path: Path) -> list[LayerWeights]:
    """Read the layers of a binary caffemodel that have blobs, in the net's order.

    Raises:
        RunError: The file is damaged, or is not a binary caffemodel.
    """
    if h5py.is_hdf5(path):
        raise RunError(f"{path} is HDF5, which does not store layer types; use a binary caffemodel")
    with _translate_read_errors(path, "caffemodel"):
        return [
            LayerWeights(layer.name, layer_type, list(map(blob_to_array, layer.blobs)))
            for layer, layer_type in _read_stored_layers(path)
            if layer.blobs
        ]


def read_topology(path: Path) -> Net:
    """Read the name, type, bottoms and tops of each layer of a binary caffemodel.

    Raises:
        RunError: The file is damaged, or is not a binary caffemodel.
    """
    net = Net()
    with _translate_read_errors(path, "caffemodel"):
        for layer, layer_type in _read_stored_layers(path):
            net.layer.add(name=layer.name, type=layer_type, bottom=layer.bottom, top=layer.top)
    return net


def _read_stored_layers(path: Path) -> list[tuple[StoredNet.Layer | StoredNet.V1Layer, str]]:
    """Return each layer with the current name of its type."""
    if description := identify_foreign_format(path):
        raise RunError(f"{path} is {description}, but a Caffe net's weights are a caffemodel")
    net = StoredNet.FromString(path.read_bytes())
    return [
        *((layer, legacy.upgrade_type_name(layer.type)) for layer in net.layers),
        *((layer, layer.type) for layer in net.layer),
    ]


def write_model(path: Path, definition: Net, blobs: Blobs) -> None:
    """Write a caffemodel atomically: HDF5 if the suffix of `path` is `.h5`, or else binary."""
    with filesystem.write_atomically(path) as temporary_path:
        if path.suffix == ".h5":
            with h5py.File(temporary_path, "w") as file:
                for layer in definition.layer:
                    group = file.require_group(f"data/{layer.name}")
                    _write_hdf5_blobs(group, blobs.get(layer.name, ()))
        else:
            net = Net(name=definition.name, layer=definition.layer)
            for layer in net.layer:
                del layer.blobs[:]
                for blob in blobs.get(layer.name, ()):
                    fill_blob(layer.blobs.add(), blob)
            temporary_path.write_bytes(net.SerializeToString())


def read_state(path: Path) -> SolverCheckpoint:
    """Read a binary or HDF5 solverstate.

    Raises:
        RunError: The file is damaged, or is not a solverstate.
    """
    with _translate_read_errors(path, "solverstate"):
        if not h5py.is_hdf5(path):
            state = SolverState.FromString(path.read_bytes())
            if not state.HasField("iter"):
                raise ValueError("the field iter is missing")
            history = list(map(blob_to_array, state.history))
            return SolverCheckpoint(state.iter, state.learned_net, state.current_step, history)
        with h5py.File(path) as file:
            return SolverCheckpoint(
                iteration=np.asarray(file["iter"]).item(),
                current_step=np.asarray(file["current_step"]).item(),
                model_path=file["learned_net"][()].decode(),
                history=_read_hdf5_blobs(file["history"], path),
            )


def write_state(path: Path, state: SolverCheckpoint) -> None:
    """Write a solverstate atomically: HDF5 if the suffix of `path` is `.h5`, or else binary."""
    with filesystem.write_atomically(path) as temporary_path:
        if path.suffix == ".h5":
            with h5py.File(temporary_path, "w") as file:
                file["iter"] = np.array([state.iteration], np.int32)
                file["current_step"] = np.array([state.current_step], np.int32)
                name = state.model_path.encode()
                file["learned_net"] = np.array(name, f"S{len(name) + 1}")  # Caffe needs the NUL
                _write_hdf5_blobs(file.create_group("history"), state.history)
        else:
            message = SolverState(
                iter=state.iteration, learned_net=state.model_path, current_step=state.current_step
            )
            for blob in state.history:
                fill_blob(message.history.add(), blob)
            temporary_path.write_bytes(message.SerializeToString())


def _write_hdf5_blobs(group: h5py.Group, blobs: Sequence[Array]) -> None:
    group.update({str(index): blob for index, blob in enumerate(blobs)})


def _read_hdf5_blobs(group: h5py.Group, path: Path) -> list[Array]:
    datasets = {int(name): item for name, item in group.items() if isinstance(item, h5py.Dataset)}
    blob_count = max(datasets, default=-1) + 1
    if blob_count > len(group) + _MAX_OMITTED_BLOBS:
        raise ValueError(f"{group.name} has blob index {blob_count - 1} but {len(group)} entries")
    max_bytes = path.stat().st_size * _MAX_COMPRESSION_RATIO
    if any(dataset.nbytes > max_bytes for dataset in datasets.values()):
        raise ValueError(f"{group.name} declares a blob that is larger than the file can hold")
    return [np.asarray(datasets.get(index, ()), np.float32) for index in range(blob_count)]


@contextmanager
def _translate_read_errors(path: Path, file_type: str) -> Iterator[None]:
    """Convert parsing errors to a RunError. `file_type` is `caffemodel` or `solverstate`."""
    try:
        yield
    except (DecodeError, DataError, KeyError, ValueError, OSError) as error:
        other_suffix = ".solverstate" if file_type == "caffemodel" else ".caffemodel"
        if other_suffix in path.name:
            detail = "; -weights takes a caffemodel, and -snapshot a solverstate"
        else:
            detail = "" if isinstance(error, DecodeError) else f" ({error})"
        raise RunError(f"{path} is damaged, or is not a {file_type}{detail}") from None
