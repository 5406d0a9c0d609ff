"""Interp (bilinear, from DeepLab and PSPNet) and Upsample (nearest neighbor, from YOLO ports)."""

from collections.abc import Iterator

import numpy as np
from keras import layers, ops

from trainer.caffe.net.blobs import Blob, Tensor, format_shape
from trainer.caffe.net.layers.context import LayerContext
from trainer.caffe.net.layers.geometry import Pair
from trainer.caffe.proto.net_pb2 import Interp, Layer
from trainer.errors import RecipeError


def validate_upsample(layer: Layer) -> Iterator[str]:
    """Yield the unsupported settings of an Upsample layer."""
    if len(layer.bottom) > 1:
        yield "Upsample with a second bottom, for the pooling mask"
    if (scale := layer.upsample_param.scale) < 1 or not scale.is_integer():
        yield f"scale: {scale:g}, which is not a positive integer"


def build_upsample(context: LayerContext) -> list[Blob]:
    batch_size, channel_count, height, width = context.bottom.require_nchw()
    scale = int(context.layer.upsample_param.scale)
    shape = (batch_size, channel_count, height * scale, width * scale)
    return [Blob(layers.UpSampling2D(scale)(context.bottom.tensor), shape)]


def build_interp(context: LayerContext) -> list[Blob]:
    settings, bottom = context.layer.interp_param, context.bottom
    batch_size, channel_count, height, width = bottom.require_nchw()
    height, width = (size + settings.pad_beg + settings.pad_end for size in (height, width))
    if max(settings.pad_beg, settings.pad_end) > 0 or min(height, width) < 1:
        raise RecipeError(
            f"pad_beg={settings.pad_beg} and pad_end={settings.pad_end} must be at most 0, and "
            f"leave a part of the shape {format_shape(bottom.shape)}"
        )
    if len(context.bottoms) == 2:
        output_size = context.bottoms[1].require_nchw()[2:]
    else:
        output_size = _compute_interp_size(settings, (height, width))
    y = _interpolate_axis(bottom.tensor, 1, -settings.pad_beg, height, output_size[0])
    y = _interpolate_axis(y, 2, -settings.pad_beg, width, output_size[1])
    return [Blob(y, (batch_size, channel_count, *output_size))]


def _compute_interp_size(settings: Interp, input_size: Pair) -> Pair:
    zoom, shrink = settings.zoom_factor, settings.shrink_factor
    factor_count = settings.HasField("zoom_factor") + settings.HasField("shrink_factor")
    if factor_count != 1 and min(settings.height, settings.width) > 0:
        return settings.height, settings.width
    if not factor_count or min(zoom, shrink) < 1:
        raise RecipeError(
            f"expected a second bottom, a positive height={settings.height} and "
            f"width={settings.width}, or a positive zoom_factor or shrink_factor"
        )
    height, width = ((size - 1) // shrink * zoom + 1 for size in input_size)
    return height, width


def _interpolate_axis(x: Tensor, axis: int, start: int, size: int, output_size: int) -> Tensor:
    """Resample `size` elements from `start` linearly, keeping the first and the last aligned."""
    positions = np.linspace(start, start + size - 1, output_size)
    lower = positions.astype(np.int32)
    upper = np.minimum(lower + 1, start + size - 1)
    weights = (positions - lower).astype(np.float32).reshape(-1, *(1,) * (3 - axis))
    return ops.take(x, lower, axis) * (1 - weights) + ops.take(x, upper, axis) * weights
