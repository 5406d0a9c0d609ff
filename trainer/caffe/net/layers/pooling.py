"""Pooling, with Caffe's output size and its divisor for averages."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

from trainer.caffe.net.blobs import Blob, format_shape
from trainer.caffe.net.layers.context import LayerContext
from trainer.caffe.net.layers.geometry import (
    Pair,
    compute_floor_output_size,
    compute_pooled_size,
    compute_same_padding,
    parse_spatial_pair,
)
from trainer.caffe.proto.net_pb2 import Layer, Pooling
from trainer.errors import RecipeError

_FLOAT32_MIN = float(np.finfo(np.float32).min)


class _PoolingAxis(NamedTuple):
    size: int
    kernel_size: int
    stride: int
    pad: int
    output_size: int

    @property
    def has_empty_window(self) -> bool:
        last_start = (self.output_size - 1) * self.stride - self.pad
        return self.output_size < 1 or self.pad >= self.kernel_size or last_start >= self.size

    @property
    def padding(self) -> Pair:
        """The padding before and after the axis that makes every window complete."""
        last_stop = (self.output_size - 1) * self.stride - self.pad + self.kernel_size
        return self.pad, max(last_stop - self.size, 0)

    @property
    def matches_same_padding(self) -> bool:
        same_padding = compute_same_padding(self.size, self.kernel_size, self.stride)
        return self.padding == same_padding and self.output_size == -(-self.size // self.stride)

    def compute_divisor_correction(self) -> NDArray[Any]:
        """Caffe's divisor counts `pad`, but not the part of a window that extends beyond it."""
        remaining = self.size + 2 * self.pad - self.stride * np.arange(self.output_size)
        return self.kernel_size / np.minimum(self.kernel_size, remaining)


def validate_pooling(layer: Layer) -> Iterator[str]:
    """Yield the unsupported settings of a Pooling layer."""
    if layer.pooling_param.pool == Pooling.STOCHASTIC:
        yield "pool: STOCHASTIC"
    settings = layer.pooling_param
    has_both = settings.HasField("ceil_mode") and settings.HasField("round_mode")
    if has_both and settings.ceil_mode != (settings.round_mode == Pooling.CEIL):
        yield "a ceil_mode that contradicts round_mode"
    if len(layer.top) > 1:
        yield "a second top, for the pooling mask"


def build_pooling(context: LayerContext) -> list[Blob]:
    settings, x = context.layer.pooling_param, context.bottom.tensor
    batch_size, channel_count, height, width = context.bottom.require_nchw()
    kernel_size, stride, pad = parse_window(settings, (height, width))
    axes = []
    for geometry in zip((height, width), kernel_size, stride, pad, strict=True):
        if is_floor_mode(settings):
            output_size = compute_floor_output_size(*geometry)
        else:
            output_size = compute_pooled_size(*geometry, is_padded=any(pad))
        axes.append(_PoolingAxis(*geometry, output_size))
    if any(axis.has_empty_window for axis in axes):
        raise RecipeError(
            f"with kernel_size={kernel_size}, stride={stride} and pad={pad}, a window lies "
            f"entirely outside the bottom of shape {format_shape(context.bottom.shape)}"
        )
    pads = [axis.padding for axis in axes]
    is_padded = any(map(any, pads))
    shape = (batch_size, channel_count, *(axis.output_size for axis in axes))

    if settings.pool == Pooling.MAX:
        is_same = is_padded and all(axis.matches_same_padding for axis in axes)
        if is_padded and not is_same:
            x = ops.pad(x, [(0, 0), *pads, (0, 0)], constant_values=_FLOAT32_MIN)
        padding = "same" if is_same else "valid"
        return [Blob(layers.MaxPooling2D(kernel_size, stride, padding)(x), shape)]
    if kernel_size == (height, width) and not is_padded:
        return [Blob(layers.GlobalAveragePooling2D(keepdims=True)(x), shape)]
    pool = layers.AveragePooling2D(kernel_size, stride)
    y = pool(layers.ZeroPadding2D(pads)(x) if is_padded else x)
    row_factors, column_factors = (axis.compute_divisor_correction() for axis in axes)
    correction = np.outer(row_factors, column_factors).astype(np.float32)[..., None]
    return [Blob(y * correction if (correction != 1).any() else y, shape)]


def is_floor_mode(settings: Pooling) -> bool:
    """Whether the output size is rounded down, by `round_mode` or by a fork's `ceil_mode`."""
    return settings.round_mode == Pooling.FLOOR or not settings.ceil_mode


def parse_window(settings: Pooling, input_size: Pair) -> tuple[Pair, Pair, Pair]:
    """Return the kernel size, the stride and the padding."""
    stride, pad = parse_spatial_pair(settings, "stride", 1), parse_spatial_pair(settings, "pad", 0)
    if not settings.global_pooling:
        return parse_spatial_pair(settings, "kernel", None), stride, pad
    if kernel_size := settings.kernel_size or settings.kernel_h or settings.kernel_w:
        raise RecipeError(f"global_pooling=true cannot be combined with kernel_size={kernel_size}")
    if any(pad) or stride != (1, 1):
        raise RecipeError(
            f"global_pooling=true requires pad=0 and stride=1, but got pad={pad} and "
            f"stride={stride}"
        )
    return input_size, stride, pad
