"""Pooling, with Caffe's output size and divisor at any input size.

Runtimes disagree on the last window and the divisor under ONNX's `ceil_mode`, so Caffe's rounding
is expressed as extra padding after each axis instead.
"""

from trainer.caffe.net.layers.geometry import compute_pooled_size, parse_spatial_pair
from trainer.caffe.net.layers.pooling import is_floor_mode
from trainer.caffe.onnx.graph import Dimension, Tensor
from trainer.caffe.onnx.layers.context import LayerContext
from trainer.caffe.proto.net_pb2 import Pooling


def translate_pooling(context: LayerContext) -> Tensor:
    graph, x, settings = context.graph, context.bottom, context.layer.pooling_param
    is_max = settings.pool == Pooling.MAX
    if settings.global_pooling:
        return graph.add_node("GlobalMaxPool" if is_max else "GlobalAveragePool", x)
    kernel_size = parse_spatial_pair(settings, "kernel", None)
    stride, pad = parse_spatial_pair(settings, "stride", 1), parse_spatial_pair(settings, "pad", 0)
    overhang = [0, 0]
    if not is_floor_mode(settings):
        overhang = list(map(_compute_overhang, x.shape[2:], kernel_size, stride, pad, strict=True))
    window = {"kernel_shape": kernel_size, "strides": stride}
    if is_max:
        pads = [*pad, pad[0] + overhang[0], pad[1] + overhang[1]]
        return graph.add_node("MaxPool", x, pads=pads, **window)
    if not any(overhang):
        return graph.add_node("AveragePool", x, pads=pad * 2, count_include_pad=1, **window)
    # Caffe's divisor counts `pad`, but not the overhang.
    if any(pad):
        x = graph.add_node("Pad", x, [0, 0, *pad] * 2)
    return graph.add_node("AveragePool", x, pads=[0, 0, *overhang], count_include_pad=0, **window)


def _compute_overhang(size: Dimension, kernel_size: int, stride: int, pad: int) -> int:
    """Compute the padding after `pad` with which rounding down gives Caffe's output size."""
    if isinstance(size, int):
        output_size = compute_pooled_size(size, kernel_size, stride, pad, is_padded=True)
        return max((output_size - 1) * stride + kernel_size - size - 2 * pad, 0)
    # The first term rounds up, and the second keeps the last window's start inside the image.
    return min(stride - 1, kernel_size - 1 - pad)
