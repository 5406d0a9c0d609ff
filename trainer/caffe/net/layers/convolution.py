"""Convolution and Deconvolution."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from keras import layers, ops

from trainer.caffe.net.blobs import Blob, Shape, Tensor, format_shape
from trainer.caffe.net.layers.context import LayerContext, build_with_variables
from trainer.caffe.net.layers.geometry import (
    Pair,
    compute_floor_output_size,
    compute_same_padding,
    parse_spatial_pair,
)
from trainer.caffe.proto.net_pb2 import Layer
from trainer.errors import RecipeError

DEPTHWISE_TYPES = (
    "ConvolutionDepthwise",
    "ConvolutionDepthWise",
    "DepthwiseConvolution",
    "DepthWiseConvolution",
    "DepthwiseConv",
)
_OIHW_TO_HWIO = (2, 3, 1, 0)


@dataclass(frozen=True)
class _ConvolutionConfig:
    filters: int
    groups: int
    kernel_size: Pair
    stride: Pair
    pad: Pair
    dilation: Pair

    @property
    def dilated_kernel_size(self) -> list[int]:
        return [d * (k - 1) + 1 for k, d in zip(self.kernel_size, self.dilation, strict=True)]


def validate_convolution(layer: Layer) -> Iterator[str]:
    """Yield the unsupported settings of a Convolution or Deconvolution layer."""
    if (axis := layer.convolution_param.axis) not in (1, -3):
        yield f"axis: {axis}"


def build_convolution(context: LayerContext) -> list[Blob]:
    settings, config = context.layer.convolution_param, _parse_config(context)
    output_shape = _compute_output_shape(context.bottom.shape, config, compute_floor_output_size)
    _, channel_count, *input_size = context.bottom.shape
    kernel_shape = (config.filters, channel_count // config.groups, *config.kernel_size)
    kernel = context.add_parameter(kernel_shape, settings.weight_filler, _OIHW_TO_HWIO)
    bias_shape = (config.filters,)
    bias = [context.add_parameter(bias_shape, settings.bias_filler)] if settings.bias_term else []
    pads = [(pad, pad) for pad in config.pad]
    # Only an eager tensor has a static batch size.
    is_single_image = context.bottom.tensor.shape[0] == 1
    is_same = (
        not is_single_image
        and any(config.pad)
        and pads
        == list(
            map(
                compute_same_padding,
                input_size,
                config.dilated_kernel_size,
                config.stride,
                strict=True,
            )
        )
    )
    padding = "same" if is_same else "valid"
    inputs = [
        blob.tensor if is_same or not any(config.pad) else layers.ZeroPadding2D(pads)(blob.tensor)
        for blob in context.bottoms
    ]
    if is_single_image:
        inputs = [_stack_halves(x, output_shape[2], config) for x in inputs]

    # The engine optimizes Keras's Conv2D, but a grouped Conv2D requires XLA, which is slow.
    can_use_conv2d = config.groups == 1 and (1, 1) in (config.stride, config.dilation)
    if can_use_conv2d and (kernel.shape, kernel.axes) == (kernel_shape, _OIHW_TO_HWIO):
        layer = layers.Conv2D(
            config.filters,
            config.kernel_size,
            config.stride,
            padding,
            dilation_rate=config.dilation,
            use_bias=bool(bias),
        )
        build_with_variables(layer, inputs[0], [kernel, *bias])
        outputs = [layer(x) for x in inputs]
    else:
        weights = _dilate_kernel(
            context.read_parameter(kernel, kernel_shape, _OIHW_TO_HWIO), config
        )
        if kernel_shape[1] == 1 and config.stride[0] == config.stride[1]:
            weights = ops.reshape(weights, (*config.dilated_kernel_size, config.groups, -1))
            outputs = [ops.depthwise_conv(x, weights, config.stride, padding) for x in inputs]
        else:
            outputs = [_convolve_groups(ops.conv, x, weights, config, padding) for x in inputs]
        if bias:
            outputs = [y + context.read_parameter(bias[0], bias_shape) for y in outputs]
    if is_single_image:
        outputs = [ops.concatenate([y[:1], y[1:, output_shape[2] % 2 :]], 1) for y in outputs]
    return [Blob(y, output_shape) for y in outputs]


def _stack_halves(x: Tensor, output_height: int, config: _ConvolutionConfig) -> Tensor:
    """Split a padded image into a batch of the rows that each half of the output needs.

    For a batch of one, oneDNN selects a kernel that is hundreds of times slower. If
    `output_height` is odd, both halves compute the middle row.
    """
    height = (output_height - 1) // 2 * config.stride[0] + config.dilated_kernel_size[0]
    start = output_height // 2 * config.stride[0]
    return ops.concatenate([x[:, :height], x[:, start : start + height]])


def build_deconvolution(context: LayerContext) -> list[Blob]:
    settings, config = context.layer.convolution_param, _parse_config(context)
    output_shape = _compute_output_shape(context.bottom.shape, config, _compute_transposed_size)
    kernel_shape = (context.bottom.shape[1], config.filters // config.groups, *config.kernel_size)
    kernel = context.add_parameter(kernel_shape, settings.weight_filler, _OIHW_TO_HWIO)
    weights = _dilate_kernel(context.read_parameter(kernel, kernel_shape, _OIHW_TO_HWIO), config)
    bias = 0
    if settings.bias_term:
        bias = context.add_parameter_tensor((config.filters,), settings.bias_filler)
    (top, left), (height, width) = config.pad, output_shape[2:]
    uncropped = (
        _convolve_groups(ops.conv_transpose, blob.tensor, weights, config, "valid")
        for blob in context.bottoms
    )
    return [
        Blob(y[:, top : top + height, left : left + width] + bias, output_shape) for y in uncropped
    ]


def resolve_filters_and_groups(layer: Layer, channel_count: int) -> tuple[int, int]:
    """Return `num_output` and `group`. In a depthwise layer, both default to `channel_count`."""
    settings = layer.convolution_param
    if layer.type not in DEPTHWISE_TYPES:
        return settings.num_output, settings.group
    groups = settings.group if settings.group > 1 else channel_count
    return settings.num_output or channel_count, groups


def _parse_config(context: LayerContext) -> _ConvolutionConfig:
    settings, channel_count = context.layer.convolution_param, context.bottom.require_nchw()[1]
    filters, groups = resolve_filters_and_groups(context.layer, channel_count)
    if not filters or not groups:
        raise RecipeError(f"num_output={filters} and group={groups} must both be at least 1")
    if filters % groups or channel_count % groups:
        raise RecipeError(
            f"group={groups} must divide both num_output={filters} and the bottom's "
            f"{channel_count} channels"
        )
    shapes = [blob.shape for blob in context.bottoms]
    if len(context.layer.top) != len(shapes):
        raise RecipeError(
            f"expected as many tops as bottoms ({len(shapes)}), but got {len(context.layer.top)}"
        )
    if len(set(shapes)) > 1:
        raise RecipeError(
            f"expected bottoms of one shape, but got {' and '.join(map(format_shape, shapes))}"
        )
    return _ConvolutionConfig(
        filters,
        groups,
        kernel_size=parse_spatial_pair(settings, "kernel", None),
        stride=parse_spatial_pair(settings, "stride", 1),
        pad=parse_spatial_pair(settings, "pad", 0),
        dilation=parse_spatial_pair(settings, "dilation", 1),
    )


def _compute_transposed_size(size: int, kernel_size: int, stride: int, pad: int) -> int:
    return stride * (size - 1) + kernel_size - 2 * pad


def _compute_output_shape(
    input_shape: Shape,
    config: _ConvolutionConfig,
    compute_size: Callable[[int, int, int, int], int],
) -> Shape:
    batch_size, _, *input_size = input_shape
    output_size = list(
        map(
            compute_size,
            input_size,
            config.dilated_kernel_size,
            config.stride,
            config.pad,
            strict=True,
        )
    )
    if min(output_size) < 1:
        raise RecipeError(
            f"kernel_size={config.kernel_size} with pad={config.pad} and dilation={config.dilation}"
            f" gives an empty output for a bottom of shape {format_shape(input_shape)}"
        )
    return (batch_size, config.filters, *output_size)


def _convolve_groups(
    convolve: Callable[..., Tensor],
    x: Tensor,
    kernel: Tensor,
    config: _ConvolutionConfig,
    padding: str,
) -> Tensor:
    if config.groups == 1:
        return convolve(x, kernel, config.stride, padding)
    groups = zip(ops.split(x, config.groups, -1), ops.split(kernel, config.groups, -1), strict=True)
    return ops.concatenate([convolve(*group, config.stride, padding) for group in groups], -1)


def _dilate_kernel(kernel: Tensor, config: _ConvolutionConfig) -> Tensor:
    """Insert zeros into a kernel, because TensorFlow's dilation excludes strides and groups."""
    if config.dilation == (1, 1):
        return kernel
    (height, width, *channel_counts), (dilation_h, dilation_w) = kernel.shape, config.dilation
    dilated = ops.reshape(kernel, (height, 1, width, 1, -1))
    dilated = ops.pad(dilated, [(0, 0), (0, dilation_h - 1), (0, 0), (0, dilation_w - 1), (0, 0)])
    dilated = ops.reshape(dilated, (height * dilation_h, width * dilation_w, *channel_counts))
    return dilated[: config.dilated_kernel_size[0], : config.dilated_kernel_size[1]]
