"""Predicts with the Caffe nets whose output shapes depend on the image."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from datatools.errors import DataError
from trainer.caffe.net import outputs
from trainer.caffe.net.blobs import Blob, Shape
from trainer.caffe.net.builder import CaffeNet
from trainer.caffe.net.layer_graph import LayerGraph
from trainer.errors import RecipeError
from trainer.inference.classifier import Outputs
from trainer.inference.predictor import KerasClassifier


@dataclass(frozen=True, kw_only=True)
class BlobPredictor(KerasClassifier):
    """A detector or a fully convolutional net, which runs eagerly on one image at a time.

    Attributes:
        net: The net with its weights. `model` is the same net at its declared size.
    """

    net: CaffeNet

    @property
    def batch_size(self) -> int:
        return 1

    def compute_outputs(self, images: NDArray[Any], *, use_compiled: bool) -> Outputs:
        rows = [self._compute_image_outputs(image) for image in images]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def _compute_image_outputs(self, image: NDArray[Any]) -> Outputs:
        x = self.apply_transforms(ops.convert_to_tensor(image[None].astype(np.float32)))
        _, height, width, channel_count = x.shape
        try:
            blobs = _apply_layers(self.net, Blob(x, (1, channel_count, height, width)))
        except RecipeError as error:
            raise DataError(
                f"the net cannot take an image of {height}x{width}; pass --resize HxW: {error}"
            ) from None
        arrays = {name: ops.convert_to_numpy(blob.to_caffe_order()) for name, blob in blobs.items()}
        # A Reshape may give an image several rows of the first axis.
        return {name: array[0] if len(array) == 1 else array for name, array in arrays.items()}


def is_fully_convolutional(net: CaffeNet) -> bool:
    """Whether a net with one image input is no classifier, and has outputs that grow with it."""
    batch_size, channel_count, height, width = net.built_layers[0].top_shapes[0]
    shapes = [output.shape for output in net.outputs]
    is_one_vector = len(shapes) == 1 and math.prod(shapes[0][2:]) == 1 < height * width
    if is_one_vector or all(outputs.is_class_distribution(net, o.name) for o in net.outputs):
        return False
    # Skip connections may restrict the size to multiples of a stride, plus a constant.
    for size in ((height + 64, width + 64), (2 * height, 2 * width)):
        shape: Shape = (batch_size, channel_count, *size)
        with suppress(RecipeError):
            blobs = _apply_layers(net, Blob.create_symbolic(shape))
            return [blob.shape for blob in blobs.values()] != shapes
    return False


def _apply_layers(net: CaffeNet, image: Blob) -> dict[str, Blob]:
    names = [output.name for output in net.outputs]
    graph = LayerGraph(net.definition, net.parameters, lambda layer, training: [image], set(names))
    return {name: graph.blobs[name] for name in names}
