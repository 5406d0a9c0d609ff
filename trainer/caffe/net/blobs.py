"""A blob in a Keras graph. Four-axis blobs are stored as N, H, W, C, and all others as in Caffe."""

from dataclasses import dataclass
from typing import Any, Self

import keras
from keras import layers, ops

from trainer.errors import RecipeError

Tensor = Any
Shape = tuple[int, ...]

NCHW_TO_NHWC = (0, 2, 3, 1)
_NHWC_TO_NCHW = (0, 3, 1, 2)


def format_shape(shape: Shape) -> str:
    """Format a shape for an error message, such as `(2, 5)`."""
    return str(tuple(map(int, shape)))


def to_nhwc_shape(shape: Shape) -> Shape:
    """Convert an N, C, H, W shape to N, H, W, C. Shapes of other ranks are unchanged."""
    return tuple(shape[axis] for axis in NCHW_TO_NHWC) if len(shape) == 4 else shape


def reshape_keeping_batch_axis(tensor: Tensor, shape: Shape) -> Tensor:
    """Reshape with a dynamic first axis, so that a saved net accepts any batch size."""
    if len(tensor.shape) == len(shape) and tuple(tensor.shape[1:]) == shape[1:]:
        return tensor
    return ops.reshape(tensor, (-1, *shape[1:])) if shape else ops.sum(tensor)


@dataclass(frozen=True)
class Blob:
    """A symbolic tensor with its Caffe shape.

    Attributes:
        tensor: N, H, W, C if it has four axes, and otherwise in Caffe's axis order.
        shape: The shape in Caffe's axis order.
        label_values: The distinct values, if the blob holds the labels of a data set.
    """

    tensor: Tensor
    shape: Shape
    label_values: tuple[float, ...] | None = None

    @classmethod
    def create_symbolic(cls, shape: Shape) -> Self:
        """Create an input of a Keras graph, with a dynamic first axis."""
        batch_shape = (None, *to_nhwc_shape(shape)[1:]) if shape else ()
        return cls(keras.Input(batch_shape=batch_shape), shape)

    @classmethod
    def from_caffe_order(cls, tensor: Tensor, shape: Shape) -> Self:
        """Create a blob of `shape` from a tensor whose elements are in Caffe's order."""
        tensor = reshape_keeping_batch_axis(tensor, shape)
        return cls(layers.Permute(NCHW_TO_NHWC[1:])(tensor) if len(shape) == 4 else tensor, shape)

    def to_caffe_order(self, shape: Shape | None = None) -> Tensor:
        """Return the tensor in Caffe's axis order, reshaped to `shape` if that is given."""
        tensor = self.tensor
        if len(self.shape) == 4:
            tensor = layers.Permute(_NHWC_TO_NCHW[1:])(tensor)
        return reshape_keeping_batch_axis(tensor, self.shape if shape is None else shape)

    def with_tensor(self, tensor: Tensor) -> Blob:
        """Return a blob of the same shape that holds `tensor`."""
        return Blob(tensor, self.shape)

    def normalize_axis(self, axis: int) -> int:
        """Convert a Caffe axis, which may be negative, to its non-negative index.

        Raises:
            RecipeError: `axis` is out of range.
        """
        if not -len(self.shape) <= axis < len(self.shape):
            raise RecipeError(f"axis={axis} is out of range for shape {format_shape(self.shape)}")
        return axis % len(self.shape)

    def to_nhwc_axis(self, axis: int) -> int:
        """Convert a Caffe axis to the corresponding axis of `tensor`."""
        axis = self.normalize_axis(axis)
        return _NHWC_TO_NCHW[axis] if len(self.shape) == 4 else axis

    def get_resized_shape(self, axis: int, size: int) -> Shape:
        """Return the Caffe shape with `size` elements along `axis`."""
        return (*self.shape[:axis], size, *self.shape[axis + 1 :])

    def require_nchw(self) -> tuple[int, int, int, int]:
        """Return the shape as N, C, H, W.

        Raises:
            RecipeError: The blob does not have four axes.
        """
        if len(self.shape) != 4:
            raise RecipeError(
                f"expected a bottom of shape (N, C, H, W), but got {format_shape(self.shape)}"
            )
        batch_size, channel_count, height, width = self.shape
        return batch_size, channel_count, height, width
