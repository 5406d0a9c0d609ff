"""The interface of a data layer."""

from typing import Protocol

from trainer.caffe.net.blobs import Shape, Tensor
from trainer.data.datasets import Arrays
from trainer.data.samplers import Indices


class DataLayer(Protocol):
    """A layer without bottoms. It reads arrays on the host, and transforms them inside the step."""

    @property
    def top_shapes(self) -> list[Shape]:
        """The Caffe shapes of its tops."""

    def read_batches(self, batch_indices: Indices) -> Arrays:
        """Read the raw arrays of the given batches. Their first axis has one row for each batch."""

    def compute_tops(self, arrays: dict[str, Tensor]) -> list[Tensor]:
        """Compute the tops from one row of `read_batches`, in the axis order of `Blob.tensor`."""
