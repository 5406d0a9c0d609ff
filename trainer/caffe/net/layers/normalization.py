"""LRN, BatchNorm, MVN and SSD's Normalize."""

from keras import layers, ops

from trainer.caffe.net.blobs import Blob
from trainer.caffe.net.layers.context import LayerContext, align_operand, build_with_variables
from trainer.caffe.net.layers.linear import get_scale_filler
from trainer.caffe.proto.net_pb2 import LRN, Filler, Layer
from trainer.caffe_layers import AcrossChannelsLRN, SummedBatchNorm
from trainer.errors import RecipeError


def build_lrn(context: LayerContext) -> list[Blob]:
    settings, bottom = context.layer.lrn_param, context.bottom
    bottom.require_nchw()
    x = bottom.tensor
    if (size := settings.local_size) % 2 == 0:
        raise RecipeError(f"local_size={size} must be odd")
    if settings.norm_region == LRN.ACROSS_CHANNELS:
        layer = AcrossChannelsLRN(size, settings.alpha, settings.beta, settings.k)
        if x.shape[0] == 1:  # The layer convolves, which oneDNN does slowly for a batch of one.
            return [bottom.with_tensor(layer(ops.concatenate([x, x]))[:1])]
        return [bottom.with_tensor(layer(x))]
    # Within a channel, Caffe ignores k.
    energy = layers.AveragePooling2D(size, 1)(layers.ZeroPadding2D(size // 2)(ops.square(x)))
    return [bottom.with_tensor(x * ops.exp(-settings.beta * ops.log(1 + settings.alpha * energy)))]


def can_fuse_scale(layer: Layer, next_layer: Layer) -> bool:
    """Whether the layers are a BatchNorm and an in-place, per-channel Scale that it can compute."""
    settings = next_layer.scale_param
    return (
        (layer.type, next_layer.type) == ("BatchNorm", "Scale")
        and list(layer.top) == list(next_layer.bottom) == list(next_layer.top)
        and (settings.axis, settings.num_axes) == (1, 1)
        and not (layer.loss_weight or next_layer.loss_weight or next_layer.propagate_down)
        and not any(spec.name for spec in next_layer.param)
    )


def build_batch_norm(context: LayerContext) -> list[Blob]:
    settings, bottom, scale = context.layer.batch_norm_param, context.bottom, context.fused_scale
    channel_shape = (bottom.shape[bottom.normalize_axis(1)],)
    is_channels_last = len(bottom.shape) in (2, 4)
    x = bottom.tensor if is_channels_last else ops.moveaxis(bottom.tensor, 1, -1)
    parameters = [
        context.add_parameter(shape, Filler(), trainable=False)
        for shape in (channel_shape, channel_shape, (1,))
    ]
    has_bias = bool(scale and scale.scale_param.bias_term)
    if scale:
        scale_fillers = [get_scale_filler(scale)]
        if has_bias:
            scale_fillers.append(scale.scale_param.bias_filler)
        parameters += [
            context.add_parameter(channel_shape, filler, owner=scale) for filler in scale_fillers
        ]
    use_global_stats = (
        settings.use_global_stats if settings.HasField("use_global_stats") else not context.training
    )
    layer = SummedBatchNorm(
        use_global_stats, settings.moving_average_fraction, settings.eps, bool(scale), has_bias
    )
    y = build_with_variables(layer, x, parameters)(x)
    return [bottom.with_tensor(y if is_channels_last else ops.moveaxis(y, -1, 1))]


def build_mvn(context: LayerContext) -> list[Blob]:
    settings, bottom = context.layer.mvn_param, context.bottom
    if len(bottom.shape) < 4:  # As in Caffe, the top always has four axes.
        bottom = Blob.from_caffe_order(bottom.tensor, (*bottom.shape, 1, 1, 1, 1)[:4])
    bottom.require_nchw()
    x, axes = bottom.tensor, [1, 2, 3] if settings.across_channels else [1, 2]
    y = x - ops.mean(x, axes, keepdims=True)
    if settings.normalize_variance:
        # The lower bound keeps the gradient of a constant channel finite.
        variance = ops.maximum(ops.mean(ops.square(y), axes, keepdims=True), 1e-36)
        y = y / (ops.sqrt(variance) + settings.eps)
    return [bottom.with_tensor(y)]


def build_normalize(context: LayerContext) -> list[Blob]:
    settings, bottom = context.layer.norm_param, context.bottom
    channel_axis = bottom.to_nhwc_axis(1)
    axes = list(range(1, len(bottom.shape))) if settings.across_spatial else [channel_axis]
    norm = ops.sqrt(ops.sum(ops.square(bottom.tensor), axes, keepdims=True) + settings.eps)
    shape = () if settings.channel_shared else (bottom.shape[1],)
    filler = settings.scale_filler if settings.HasField("scale_filler") else Filler(value=1)
    scale = align_operand(context.add_parameter_tensor(shape, filler), shape, 1, bottom)
    return [bottom.with_tensor(bottom.tensor / norm * scale)]
