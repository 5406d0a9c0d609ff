"""Layers that change a blob's shape or the order of its elements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainer.caffe.onnx.graph import DynamicShapeError, Graph, Tensor, is_static
from trainer.caffe.onnx.layers.context import LayerContext


@dataclass(frozen=True)
class _InputAxis:
    """An output size that is copied from the input's axis `index`."""

    index: int


def translate_flatten(context: LayerContext) -> Tensor:
    x, settings = context.bottom, context.layer.flatten_param
    return flatten_axes(context.graph, x, settings.axis % x.rank, settings.end_axis % x.rank + 1)


def flatten_axes(graph: Graph, x: Tensor, start: int, stop: int) -> Tensor:
    """Merge the axes from `start` to `stop` into one."""
    if stop == start + 1:
        return x
    if (start, stop) == (1, x.rank):
        return graph.add_node("Flatten", x, axis=1)
    return _replace_axes(graph, x, start, stop, [-1])


def translate_reshape(context: LayerContext) -> Tensor:
    x, settings = context.bottom, context.layer.reshape_param
    start = settings.axis if settings.axis >= 0 else x.rank + settings.axis + 1
    stop = x.rank if settings.num_axes == -1 else start + settings.num_axes
    sizes = [size or _InputAxis(axis) for axis, size in enumerate(settings.shape.dim, start)]
    return _replace_axes(context.graph, x, start, stop, sizes)


def _replace_axes(
    graph: Graph, x: Tensor, start: int, stop: int, new_sizes: Sequence[int | _InputAxis]
) -> Tensor:
    """Reshape the axes from `start` to `stop` to `new_sizes`, of which one may be -1."""
    sizes = [*map(_InputAxis, range(start)), *new_sizes, *map(_InputAxis, range(stop, x.rank))]
    consumed = [size for axis, size in enumerate(x.shape) if _InputAxis(axis) not in sizes]
    inferred_size = None
    if is_static(consumed):
        explicit_count = math.prod(size for size in sizes if isinstance(size, int) and size > 0)
        inferred_size = int(np.prod(np.array(consumed))) // explicit_count
    elif -1 not in sizes:
        raise DynamicShapeError(f"{graph.scope} has no dim for the dynamic axes of {x.shape}")
    shape = [
        x.shape[size.index] if isinstance(size, _InputAxis) else max(size, 0) or inferred_size
        for size in sizes
    ]
    # ONNX's 0 copies a size only if its axis keeps its index. Others are read at run time.
    operands = [
        graph.add_constant([0 if isinstance(size, _InputAxis) else size])
        if isinstance(size, int) or size.index == axis
        else graph.add_sizes(x, size.index, size.index + 1)
        for axis, size in enumerate(sizes)
    ]
    values = [operand.value.item() for operand in operands if operand.value is not None]
    if len(values) == len(operands):
        return graph.add_node("Reshape", x, np.array(values, np.int64), shape=shape)
    return graph.add_node("Reshape", x, graph.add_node("Concat", *operands, axis=0), shape=shape)


def translate_permute(context: LayerContext) -> Tensor:
    order = list(context.layer.permute_param.order)
    order += [axis for axis in range(context.bottom.rank) if axis not in order]
    return context.graph.add_node("Transpose", context.bottom, perm=order)


def translate_shuffle_channel(context: LayerContext) -> Tensor:
    (channel_count,) = context.bottom.require_static(1, 2)
    groups = np.arange(channel_count).reshape(context.layer.shuffle_channel_param.group, -1)
    return context.graph.add_node("Gather", context.bottom, groups.T.ravel(), axis=1)


def translate_tile(context: LayerContext) -> Tensor:
    x, settings = context.bottom, context.layer.tile_param
    repeats = [1] * x.rank
    repeats[settings.axis] = settings.tiles
    shape = [size if count == 1 else None for size, count in zip(x.shape, repeats, strict=True)]
    if isinstance(size := x.shape[settings.axis], int):
        shape[settings.axis] = size * settings.tiles
    return context.graph.add_node("Tile", x, repeats, shape=shape)
