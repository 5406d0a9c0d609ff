"""Layers that combine, split and crop blobs, and DummyData."""

import itertools
from functools import partial, reduce

import numpy as np

from trainer.caffe.data.factory import DataLayerFactory
from trainer.caffe.onnx.graph import Tensor
from trainer.caffe.onnx.layers.context import LayerContext, add_affine
from trainer.caffe.proto.net_pb2 import Eltwise, Filler
from trainer.errors import RecipeError

_ELTWISE_OPERATORS = {Eltwise.PROD: "Mul", Eltwise.SUM: "Add", Eltwise.MAX: "Max"}
_END_OF_AXIS = 2**31 - 1


def translate_eltwise(context: LayerContext) -> Tensor:
    graph, settings, terms = context.graph, context.layer.eltwise_param, context.bottoms
    if settings.coeff:
        terms = list(map(partial(add_affine, graph), terms, settings.coeff, strict=True))
    return reduce(partial(graph.add_node, _ELTWISE_OPERATORS[settings.operation]), terms)


def translate_concat(context: LayerContext) -> Tensor:
    settings = context.layer.concat_param
    axis = settings.concat_dim if settings.HasField("concat_dim") else settings.axis
    return context.graph.add_node("Concat", *context.bottoms, axis=axis % context.bottom.rank)


def translate_slice(context: LayerContext) -> list[Tensor]:
    graph, x, settings = context.graph, context.bottom, context.layer.slice_param
    axis = (settings.slice_dim if settings.HasField("slice_dim") else settings.axis) % x.rank
    top_count = len(context.layer.top)
    if not settings.slice_point:
        return graph.add_multi_output_node("Split", top_count, x, axis=axis)
    if isinstance(size := x.shape[axis], int):
        sizes = np.diff([0, *settings.slice_point, size])
        return graph.add_multi_output_node("Split", top_count, x, sizes, axis=axis)
    bounds = itertools.pairwise([0, *settings.slice_point, _END_OF_AXIS])
    return [graph.add_slice(x, axis, start, stop) for start, stop in bounds]


def translate_split(context: LayerContext) -> list[Tensor]:
    return context.bottoms * len(context.layer.top)


def translate_silence(context: LayerContext) -> list[Tensor]:
    return []


def translate_dummy_data(context: LayerContext) -> list[Tensor]:
    layer = context.layer
    fillers = list(layer.dummy_data_param.data_filler) or [Filler()]
    if random_types := [filler.type for filler in fillers if filler.type != "constant"]:
        raise RecipeError(
            f'layer "{layer.name}" (DummyData) has data_filler type="{random_types[0]}", which an '
            "export cannot reproduce; replace the layer with an Input layer"
        )
    shapes = DataLayerFactory(0).create(layer, training=False).top_shapes
    return [
        context.graph.add_constant(np.full(shape, filler.value))
        for shape, filler in zip(shapes, itertools.cycle(fillers))
    ]


def translate_crop(context: LayerContext) -> Tensor:
    graph, (x, reference), settings = context.graph, context.bottoms, context.layer.crop_param
    axis = settings.axis % x.rank
    starts = np.broadcast_to(list(settings.offset) or 0, x.rank - axis)
    stops = graph.add_sizes(reference, axis, x.rank)
    if stops.value is not None:
        stops = graph.add_constant(stops.value + starts)
    elif starts.any():
        stops = graph.add_node("Add", stops, starts)
    shape = x.shape[:axis] + reference.shape[axis:]
    return graph.add_node("Slice", x, starts, stops, range(axis, x.rank), shape=shape)
