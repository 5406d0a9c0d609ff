"""Convolution, its depthwise spellings, and Deconvolution."""

from trainer.caffe.net.layers.geometry import parse_spatial_pair
from trainer.caffe.onnx.graph import Tensor
from trainer.caffe.onnx.layers.context import LayerContext


def translate_convolution(context: LayerContext) -> list[Tensor]:
    (channel_count,) = context.bottom.require_static(1, 2)
    return _add_convolutions(context, "Conv", channel_count // context.blobs[0].shape[1])


def translate_deconvolution(context: LayerContext) -> list[Tensor]:
    return _add_convolutions(context, "ConvTranspose", context.layer.convolution_param.group)


def _add_convolutions(context: LayerContext, operator: str, group_count: int) -> list[Tensor]:
    settings, weights = context.layer.convolution_param, context.add_weights("weight", "bias")
    return [
        context.graph.add_node(
            operator,
            bottom,
            *weights,
            kernel_shape=context.blobs[0].shape[2:],
            strides=parse_spatial_pair(settings, "stride", 1),
            pads=parse_spatial_pair(settings, "pad", 0) * 2,
            dilations=parse_spatial_pair(settings, "dilation", 1),
            group=group_count,
        )
        for bottom in context.bottoms
    ]
