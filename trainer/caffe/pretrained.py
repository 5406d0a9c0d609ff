"""Converts the layers of a caffemodel to weights for the equivalent Keras layers."""

import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import keras
import numpy as np
from keras import layers

from trainer.compat import keras as keras_compat
from trainer.models.layer_matching import Arrays, StoredLayer


def read_caffemodel_layers(file: Path) -> list[StoredLayer]:
    """Read a binary caffemodel's Convolution, InnerProduct and BatchNorm layers, in order.

    A Scale layer that follows a BatchNorm is merged into it.

    Raises:
        RunError: The file is damaged, or is not a caffemodel.
    """
    from trainer.caffe.proto import weights  # Other weight formats do not need protobuf.

    caffe_layers, stored_layers = weights.read_layers(file), []
    for layer, next_layer in itertools.zip_longest(caffe_layers, caffe_layers[1:]):
        if layer.type == "Convolution":
            kernel, *bias = layer.blobs
            arrays = [kernel.transpose(2, 3, 1, 0), *map(np.ravel, bias)]
            stored_layers.append(StoredLayer.from_arrays(layer.name, "Conv2D", arrays))
        elif layer.type == "InnerProduct":
            convert = partial(_convert_inner_product, layer.blobs)
            stored_layers.append(StoredLayer(layer.name, "Dense", convert))
        elif layer.type == "BatchNorm":
            scale_blobs = next_layer.blobs if next_layer and next_layer.type == "Scale" else []
            convert = partial(_convert_batch_norm, layer.blobs, scale_blobs)
            stored_layers.append(StoredLayer(layer.name, "BatchNormalization", convert))
    return stored_layers


def _convert_inner_product(blobs: Arrays, target: keras.Layer) -> Arrays:
    kernel = blobs[0].reshape(blobs[0].shape[-2:]).T
    # Caffe flattens an image in C, H, W order, and Keras in H, W, C order.
    if (shape := _find_flattened_image_shape(target)) and np.prod(shape) == len(kernel):
        height, width, channel_count = shape
        chw_kernel = kernel.reshape(channel_count, height, width, -1)
        kernel = chw_kernel.transpose(1, 2, 0, 3).reshape(kernel.shape)
    return [kernel, *map(np.ravel, blobs[1:])]


def _find_flattened_image_shape(dense: keras.Layer) -> Sequence[int]:
    """Return the H, W, C of the image that `dense` reads through a Flatten, or () if none."""
    layer = dense
    while keras_compat.count_operation_calls(layer) and not isinstance(layer, layers.InputLayer):
        inputs = keras_compat.get_operation_call(layer, 0).inputs[0]
        if len(inputs.shape) == 4:
            return inputs.shape[1:] if isinstance(layer, layers.Flatten) else ()
        layer = keras_compat.get_tensor_source(inputs).operation
        if isinstance(layer, layers.Dense):
            break
    return ()


def _convert_batch_norm(blobs: Arrays, scale_blobs: Arrays, target: keras.Layer) -> Arrays:
    mean, variance = (sums.ravel() / (blobs[2].item() or np.inf) for sums in blobs[:2])
    arrays = []
    if target.scale:
        arrays.append(scale_blobs[0].ravel() if scale_blobs else np.ones_like(mean))
    if target.center:
        arrays.append(scale_blobs[1].ravel() if len(scale_blobs) > 1 else np.zeros_like(mean))
    return [*arrays, mean, variance]
