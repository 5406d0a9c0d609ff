"""InnerProduct, Scale, Bias and Axpy."""

import math
from typing import Any

from keras import layers, ops

from trainer.caffe.net.blobs import Blob, Shape, Tensor, format_shape
from trainer.caffe.net.layers.context import LayerContext, align_operand, build_with_variables
from trainer.caffe.proto.net_pb2 import Filler, Layer
from trainer.errors import RecipeError


def build_inner_product(context: LayerContext) -> list[Blob]:
    settings, bottom = context.layer.inner_product_param, context.bottom
    axis = bottom.normalize_axis(settings.axis)
    input_size, units = math.prod(bottom.shape[axis:]), settings.num_output
    if not units:
        raise RecipeError("num_output=0 must be at least 1")
    x = bottom.to_caffe_order((math.prod(bottom.shape[:axis]), input_size))
    if settings.transpose:
        shape, axes = (input_size, units), (0, 1)
    else:
        shape, axes = (units, input_size), (1, 0)
    kernel = context.add_parameter(shape, settings.weight_filler, axes)
    bias = [context.add_parameter((units,), settings.bias_filler)] if settings.bias_term else []
    if (kernel.shape, kernel.axes) == (shape, axes):
        y = build_with_variables(layers.Dense(units, use_bias=bool(bias)), x, [kernel, *bias])(x)
    else:  # The kernel is shared with a layer that stores it in another layout.
        y = ops.matmul(x, context.read_parameter(kernel, shape, axes))
        y = y + context.read_parameter(bias[0], (units,)) if bias else y
    return [Blob.from_caffe_order(y, (*bottom.shape[:axis], units))]


def get_scale_filler(layer: Layer) -> Filler:
    """Return the filler of a Scale layer's multiplier, which defaults to ones."""
    return layer.scale_param.filler if layer.scale_param.HasField("filler") else Filler(value=1)


def build_scale(context: LayerContext) -> list[Blob]:
    settings, bottom = context.layer.scale_param, context.bottom
    multiplier, shape, axis = _resolve_operand(context, settings, get_scale_filler(context.layer))
    y = bottom.tensor * align_operand(multiplier, shape, axis, bottom)
    if settings.bias_term:
        bias = context.add_parameter_tensor(shape, settings.bias_filler)
        y = y + align_operand(bias, shape, axis, bottom)
    return [bottom.with_tensor(y)]


def build_bias(context: LayerContext) -> list[Blob]:
    settings, bottom = context.layer.bias_param, context.bottom
    bias, shape, axis = _resolve_operand(context, settings, settings.filler)
    return [bottom.with_tensor(bottom.tensor + align_operand(bias, shape, axis, bottom))]


def build_axpy(context: LayerContext) -> list[Blob]:
    scale, x, y = context.bottoms
    shape = x.require_nchw()[:2]
    if scale.shape not in (shape, (*shape, 1, 1)) or y.shape != x.shape:
        shapes = ", ".join(format_shape(blob.shape) for blob in context.bottoms)
        raise RecipeError(
            f"expected bottoms of shapes (N, C, 1, 1), (N, C, H, W), (N, C, H, W), but got {shapes}"
        )
    return [x.with_tensor(ops.reshape(scale.tensor, (-1, 1, 1, shape[1])) * x.tensor + y.tensor)]


def _resolve_operand(
    context: LayerContext, settings: Any, filler: Filler
) -> tuple[Tensor, Shape, int]:
    """Return the second bottom or else a new parameter, with its shape and its starting axis."""
    first, *others = context.bottoms
    if others:
        shape = others[0].shape
        axis = first.normalize_axis(settings.axis) if shape else 0
        if first.shape[axis : axis + len(shape)] != shape:
            raise RecipeError(
                f"the second bottom's shape {format_shape(shape)} does not match the first "
                f"bottom's shape {format_shape(first.shape)} starting at axis={axis}"
            )
        return others[0].to_caffe_order(), shape, axis
    axis = first.normalize_axis(settings.axis)
    stop = len(first.shape) if settings.num_axes == -1 else axis + settings.num_axes
    if not axis <= stop <= len(first.shape):
        raise RecipeError(
            f"num_axes={settings.num_axes} starting at axis={axis} is out of range for shape "
            f"{format_shape(first.shape)}"
        )
    shape = first.shape[axis:stop]
    return context.add_parameter_tensor(shape, filler), shape, axis
