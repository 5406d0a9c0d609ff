"""Layers that combine, split and reshape blobs."""

import itertools
import math
from functools import reduce
from typing import Any

from keras import ops

from trainer.caffe.net.blobs import Blob, format_shape
from trainer.caffe.net.layers.context import LayerContext
from trainer.caffe.proto.net_pb2 import Eltwise, Reduction
from trainer.errors import RecipeError


def build_eltwise(context: LayerContext) -> list[Blob]:
    settings, first = context.layer.eltwise_param, context.bottom
    tensors = [blob.tensor for blob in context.bottoms]
    for blob in context.bottoms:
        if blob.shape != first.shape:
            raise RecipeError(
                f"expected bottoms of one shape, but got {format_shape(first.shape)} and "
                f"{format_shape(blob.shape)}"
            )
    if settings.coeff and settings.operation != Eltwise.SUM:
        operation_name = "MAX" if settings.operation == Eltwise.MAX else "PROD"
        raise RecipeError(f"coeff requires operation=SUM, but operation={operation_name}")
    if settings.coeff and len(settings.coeff) != len(tensors):
        raise RecipeError(
            f"expected one coeff for each of {len(tensors)} bottoms, but got {len(settings.coeff)}"
        )
    if settings.operation == Eltwise.MAX:
        # On a tie, Caffe routes the gradient to the second bottom, and then to the earliest.
        by_priority = [tensors[1], tensors[0], *tensors[2:]]
        return [first.with_tensor(reduce(lambda a, b: ops.where(b > a, b, a), by_priority))]
    if settings.coeff:
        tensors = [x * coefficient for x, coefficient in zip(tensors, settings.coeff, strict=True)]
    operation = ops.add if settings.operation == Eltwise.SUM else ops.multiply
    return [first.with_tensor(reduce(operation, tensors))]


def _resolve_axis(blob: Blob, settings: Any, legacy_field_name: str) -> int:
    if not settings.HasField(legacy_field_name):
        return blob.normalize_axis(settings.axis)
    legacy_axis = getattr(settings, legacy_field_name)
    if settings.HasField("axis"):
        raise RecipeError(
            f"axis={settings.axis} cannot be combined with {legacy_field_name}={legacy_axis}"
        )
    return blob.normalize_axis(legacy_axis)


def build_concat(context: LayerContext) -> list[Blob]:
    first = context.bottom
    axis = _resolve_axis(first, context.layer.concat_param, "concat_dim")
    for blob in context.bottoms:
        has_same_rank = len(blob.shape) == len(first.shape)
        if not has_same_rank or blob.get_resized_shape(axis, 0) != first.get_resized_shape(axis, 0):
            raise RecipeError(
                f"cannot concatenate shapes {format_shape(first.shape)} and "
                f"{format_shape(blob.shape)} along axis={axis}: all other axes must match"
            )
    y = ops.concatenate([blob.tensor for blob in context.bottoms], first.to_nhwc_axis(axis))
    size = sum(blob.shape[axis] for blob in context.bottoms)
    return [Blob(y, first.get_resized_shape(axis, size))]


def build_slice(context: LayerContext) -> list[Blob]:
    bottom, settings = context.bottom, context.layer.slice_param
    axis = _resolve_axis(bottom, settings, "slice_dim")
    bounds = _compute_slice_bounds(bottom, axis, list(settings.slice_point), len(context.layer.top))
    leading_axes = (slice(None),) * bottom.to_nhwc_axis(axis)
    return [
        Blob(
            bottom.tensor[(*leading_axes, slice(start, stop))],
            bottom.get_resized_shape(axis, stop - start),
        )
        for start, stop in itertools.pairwise(bounds)
    ]


def _compute_slice_bounds(
    bottom: Blob, axis: int, slice_points: list[int], top_count: int
) -> list[int]:
    size = bottom.shape[axis]
    bounds = [0, *(slice_points or (size // top_count * n for n in range(1, top_count))), size]
    if not slice_points and size % top_count:
        reason = f"size {size} is not divisible by {top_count} and slice_point is not set"
    elif len(bounds) != top_count + 1:
        reason = f"slice_point={slice_points} must have one value fewer than there are tops"
    elif bounds != sorted(set(bounds)):
        reason = f"slice_point={slice_points} must be increasing, and between 1 and {size - 1}"
    else:
        return bounds
    raise RecipeError(
        f"cannot slice axis={axis} of shape {format_shape(bottom.shape)} into {top_count} tops: "
        f"{reason}"
    )


def build_split(context: LayerContext) -> list[Blob]:
    return context.bottoms * len(context.layer.top)


def build_silence(context: LayerContext) -> list[Blob]:
    return []


def build_flatten(context: LayerContext) -> list[Blob]:
    bottom, settings = context.bottom, context.layer.flatten_param
    start, stop = bottom.normalize_axis(settings.axis), bottom.normalize_axis(settings.end_axis) + 1
    shape = (*bottom.shape[:start], math.prod(bottom.shape[start:stop]), *bottom.shape[stop:])
    return [Blob.from_caffe_order(bottom.to_caffe_order(), shape)]


def build_reshape(context: LayerContext) -> list[Blob]:
    input_shape, settings = context.bottom.shape, context.layer.reshape_param
    start = settings.axis if settings.axis >= 0 else len(input_shape) + settings.axis + 1
    stop = len(input_shape) if settings.num_axes == -1 else start + settings.num_axes
    # A dim of 0 copies the bottom's size, and a dim of -1 is inferred.
    input_sizes = itertools.chain(input_shape[start:], itertools.repeat(0))
    requested = [
        *input_shape[:start],
        *(dim or size for dim, size in zip(settings.shape.dim, input_sizes, strict=False)),
        *input_shape[stop:],
    ]
    explicit_count = math.prod(size for size in requested if size != -1)
    inferred_size = math.prod(input_shape) // max(explicit_count, 1)
    shape = tuple(inferred_size if size == -1 else size for size in requested)
    if (
        not 0 <= start <= stop <= len(input_shape)
        or requested.count(-1) > 1
        or min(shape, default=1) < 1
        or math.prod(shape) != math.prod(input_shape)
    ):
        raise RecipeError(
            f"cannot reshape {format_shape(input_shape)} to {format_shape(tuple(requested))} with "
            f"dim={list(settings.shape.dim)}, axis={settings.axis} and num_axes={settings.num_axes}"
        )
    return [Blob.from_caffe_order(context.bottom.to_caffe_order(), shape)]


def build_argmax(context: LayerContext) -> list[Blob]:
    bottom, settings = context.bottom, context.layer.argmax_param
    axis = bottom.normalize_axis(settings.axis) if settings.HasField("axis") else None
    if axis is None:
        size = math.prod(bottom.shape[1:])
        x = bottom.to_caffe_order((bottom.shape[0], size))
    else:
        size = bottom.shape[axis]
        x = ops.moveaxis(bottom.to_caffe_order(), axis, -1)
    if not 1 <= (top_k := settings.top_k) <= size:
        raise RecipeError(f"top_k={top_k} must be between 1 and the number of values, {size}")
    # The values are reversed, because Caffe breaks ties in favor of the higher index.
    values, reversed_indices = ops.top_k(ops.flip(ops.stop_gradient(x), -1), top_k)
    indices = ops.cast(size - 1 - reversed_indices, "float32")
    if axis is not None:
        y = ops.moveaxis(values if settings.out_max_val else indices, -1, axis)
        return [Blob.from_caffe_order(y, bottom.get_resized_shape(axis, top_k))]
    y = ops.concatenate([indices, values], 1) if settings.out_max_val else indices
    shape = (bottom.shape[0], 1 + settings.out_max_val, top_k) + (1,) * (len(bottom.shape) - 3)
    return [Blob.from_caffe_order(y, shape)]


def build_crop(context: LayerContext) -> list[Blob]:
    (bottom, reference), settings = context.bottoms, context.layer.crop_param
    rank, axis = len(bottom.shape), bottom.normalize_axis(settings.axis)
    offsets = list(settings.offset) or [0]
    if len(offsets) == 1:
        offsets *= rank - axis
    if len(offsets) != rank - axis:
        raise RecipeError(
            f"offset={offsets} must have one value, or one for each of the {rank - axis} axes "
            f"from axis={axis}"
        )
    shape = (*bottom.shape[:axis], *reference.shape[axis:])
    if len(reference.shape) != rank or any(
        offset + shape[index] > bottom.shape[index] for index, offset in enumerate(offsets, axis)
    ):
        raise RecipeError(
            f"cannot crop {format_shape(bottom.shape)} to {format_shape(reference.shape)} with "
            f"axis={axis} and offset={offsets}"
        )
    slices = [slice(None)] * rank
    for index, offset in enumerate(offsets, axis):
        if shape[index] != bottom.shape[index]:
            slices[bottom.to_nhwc_axis(index)] = slice(offset, offset + shape[index])
    return [Blob(bottom.tensor[tuple(slices)], shape)]


def build_tile(context: LayerContext) -> list[Blob]:
    bottom, settings = context.bottom, context.layer.tile_param
    axis = bottom.normalize_axis(settings.axis)
    if settings.tiles < 1:
        raise RecipeError(f"tiles={settings.tiles} must be at least 1")
    repeats = [1] * len(bottom.shape)
    repeats[bottom.to_nhwc_axis(axis)] = settings.tiles
    shape = bottom.get_resized_shape(axis, bottom.shape[axis] * settings.tiles)
    return [Blob(ops.tile(bottom.tensor, repeats), shape)]


def build_reduction(context: LayerContext) -> list[Blob]:
    bottom, settings = context.bottom, context.layer.reduction_param
    axis = bottom.normalize_axis(settings.axis)
    x = bottom.to_caffe_order()
    if settings.operation == Reduction.ASUM:
        x = ops.abs(x)
    elif settings.operation == Reduction.SUMSQ:
        x = ops.square(x)
    reduce_axes = ops.mean if settings.operation == Reduction.MEAN else ops.sum
    y = reduce_axes(x, list(range(axis, len(bottom.shape)))) * settings.coeff
    return [Blob.from_caffe_order(y, bottom.shape[:axis])]


def build_permute(context: LayerContext) -> list[Blob]:
    bottom, order = context.bottom, list(context.layer.permute_param.order)
    rank = len(bottom.shape)
    if len(set(order)) < len(order) or max(order, default=0) >= rank:
        raise RecipeError(
            f"order={order} must name distinct axes of the shape {format_shape(bottom.shape)}"
        )
    order += [axis for axis in range(rank) if axis not in order]
    shape = tuple(bottom.shape[axis] for axis in order)
    return [Blob.from_caffe_order(ops.transpose(bottom.to_caffe_order(), order), shape)]


def build_shuffle_channel(context: LayerContext) -> list[Blob]:
    bottom, groups = context.bottom, context.layer.shuffle_channel_param.group
    _, channel_count, height, width = bottom.require_nchw()
    if not groups or channel_count % groups:
        raise RecipeError(f"group={groups} must divide the bottom's {channel_count} channels")
    grouped = ops.reshape(bottom.tensor, (-1, groups, channel_count // groups))
    shuffled = ops.transpose(grouped, (0, 2, 1))
    return [bottom.with_tensor(ops.reshape(shuffled, (-1, height, width, channel_count)))]
