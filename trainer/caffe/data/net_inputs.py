"""Presents all data layers of a net to the training loop as one set of samples."""

from dataclasses import dataclass

from trainer.caffe.data.base import DataLayer
from trainer.caffe.data.hdf5_layer import HDF5Layer
from trainer.caffe.data.image_layer import ImageLayer
from trainer.caffe.net.blobs import Tensor
from trainer.data.datasets import Arrays
from trainer.data.samplers import Indices


@dataclass(frozen=True)
class NetInputs:
    """Implements `Samples`. Batch sizes may differ, so a sample is one batch of every layer.

    Attributes:
        layers: The net's data layers, in order.
        sample_count: The number of samples in one evaluation.
    """

    layers: list[DataLayer]
    sample_count: int = 1

    def __len__(self) -> int:
        return self.sample_count

    def read_samples(self, positions: Indices) -> Arrays:
        """Read each layer's arrays as `{layer_index}/{name}`, with `positions.shape` in front."""
        return {
            f"{layer_index}/{name}": array.reshape(*positions.shape, *array.shape[1:])
            for layer_index, layer in enumerate(self.layers)
            for name, array in layer.read_batches(positions.ravel()).items()
        }

    def compute_tops(self, batch: dict[str, Tensor]) -> list[Tensor]:
        """Compute the tops of all layers from a batch that holds one sample."""
        arrays_by_layer: list[dict[str, Tensor]] = [{} for _ in self.layers]
        for key, values in batch.items():
            layer_index, _, name = key.partition("/")
            arrays_by_layer[int(layer_index)][name] = values[0]
        return [
            top
            for layer, arrays in zip(self.layers, arrays_by_layer, strict=True)
            for top in layer.compute_tops(arrays)
        ]

    @property
    def image_layers(self) -> list[ImageLayer]:
        """The Data and ImageData layers."""
        return [layer for layer in self.layers if isinstance(layer, ImageLayer)]

    @property
    def data_set_layers(self) -> list[ImageLayer | HDF5Layer]:
        """The layers that read a data set."""
        return [layer for layer in self.layers if isinstance(layer, ImageLayer | HDF5Layer)]

    def get_record_count_and_batch_size(self) -> tuple[int, int]:
        """Return those of the first of `data_set_layers`, or zeros if there is none."""
        return next(
            ((layer.record_count, layer.batch_size) for layer in self.data_set_layers), (0, 0)
        )
