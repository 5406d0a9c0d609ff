"""Translates the calls of a segment to a graph for the CPU kernels, and fuses its nodes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from trainer.compat.keras import GraphCall
from trainer.engines.tensorflow.rewrites.channel_layers import (
    DirectDepthwise,
    get_activation_name,
    is_channel_scale,
    is_depthwise_convolution,
)
from trainer.engines.tensorflow.rewrites.fused_layers import (
    BiasAdd,
    DirectConvolution,
    FusedBatchNorm,
    TiledMaxPool,
    is_relu_or_identity,
)
from trainer.kernels.graph import (
    Activation,
    ChannelScale,
    Convolution,
    DepthwiseConvolution,
    GlobalAveragePool,
    Graph,
    MaxPool,
    Node,
    Pair,
    Pointwise,
    Window,
)
from trainer.models.graph import is_builtin


@dataclass(eq=False)
class _Value:
    """A tensor of the graph. `node.inputs` is empty until the tensors are numbered."""

    node: Node | None = None  # None for an input of the graph
    sources: list[_Value] = field(default_factory=list)
    parameters: list[tf.Tensor] = field(default_factory=list)
    layer: keras.Layer | None = None  # the owner of `parameters`


@dataclass(frozen=True)
class LoweredSegment:
    """A graph, and the Keras side of its parameters and statistics."""

    graph: Graph
    parameters: list[tf.Tensor]
    norms: list[tuple[FusedBatchNorm, Node]]  # those that use the batch's statistics, in order


def can_lower(call: GraphCall) -> bool:
    """Whether the kernels can compute `call`, which is part of a rewritten model."""
    operation = call.operation
    if not _has_plain_maps(call):
        return False
    if is_depthwise_convolution(call) or is_channel_scale(call) or get_activation_name(operation):
        return True
    if type(operation) is layers.GlobalAveragePooling2D:
        return True
    if type(operation) is DirectConvolution:
        return bool(operation.layer.groups == 1 and set(operation.layer.dilation_rate) == {1})
    if _is_sum(call):
        return len(call.inputs) == 2 and call.inputs[0].shape == call.inputs[1].shape
    if type(operation) is FusedBatchNorm:
        return not call.kwargs
    return _is_max_pool(call) or type(operation) is BiasAdd or is_relu_or_identity(operation)


def is_padding(call: GraphCall) -> bool:
    return type(call.operation) is layers.ZeroPadding2D and _has_plain_maps(call)


def can_absorb_padding(reader: GraphCall, padding: GraphCall, writer: GraphCall | None) -> bool:
    """Whether `reader` can pad its own input. `writer` computes the input of `padding`."""
    if not can_lower(reader):
        return False
    if not _is_max_pool(reader):
        return type(reader.operation) in (DirectConvolution, DirectDepthwise)
    # A pool ignores its padding, which equals padding with zeros only after a ReLU.
    pool = _get_pool(reader)
    return (
        writer is not None
        and _is_relu(writer.operation)
        and pool.padding == "valid"
        and max(map(max, padding.operation.padding)) < min(pool.pool_size)
    )


def lower_segment(
    calls: Sequence[GraphCall], inputs: Sequence[Any], outputs: Sequence[Any], *, training: bool
) -> LoweredSegment:
    """Translate `calls`, between the symbolic tensors `inputs` and `outputs`."""
    values = {id(tensor): _Value() for tensor in inputs}
    paddings: dict[int, Pair] = {}  # by the id of a padded tensor
    for call in calls:
        sources, key = [values[id(tensor)] for tensor in call.inputs], id(call.outputs[0])
        if is_padding(call):
            (top, _), (left, _) = call.operation.padding
            values[key], paddings[key] = sources[0], (top, left)
        elif is_relu_or_identity(call.operation) and not _is_relu(call.operation):
            values[key] = sources[0]
        else:
            values[key] = _lower_call(call, paddings.get(id(call.inputs[0]), (0, 0)), training)
            is_swapped = is_channel_scale(call) and call.inputs[0].shape != call.outputs[0].shape
            values[key].sources = sources[::-1] if is_swapped else sources
    results = [values[id(tensor)] for tensor in outputs]
    _fuse_values(results)
    ordered = _sort_values(results)
    indices = {value: i for i, value in enumerate([*(values[id(x)] for x in inputs), *ordered])}
    nodes = [
        replace(value.node, inputs=tuple(indices[source] for source in value.sources))
        for value in ordered
        if value.node
    ]
    input_shapes = tuple(tensor.shape[1:] for tensor in inputs)
    return LoweredSegment(
        Graph(input_shapes, tuple(nodes), tuple(indices[value] for value in results)),
        [parameter for value in ordered for parameter in value.parameters],
        [
            (value.layer, node)
            for value, node in zip(ordered, nodes, strict=True)
            if value.layer and isinstance(node, Pointwise) and node.epsilon is not None
        ],
    )


def _has_plain_maps(call: GraphCall) -> bool:
    """Whether it has only float32 NHWC tensors of static size, and no activity regularizer."""
    operation = call.operation
    return (
        len(call.outputs) == 1
        and len(keras.tree.flatten(call.args)) == len(call.inputs) > 0
        and all(
            len(x.shape) == 4 and all(x.shape[1:]) and x.dtype == "float32"
            for x in (*call.inputs, *call.outputs)
        )
        and getattr(operation, "compute_dtype", "float32") == "float32"
        and getattr(operation, "activity_regularizer", None) is None
        and getattr(operation, "data_format", "channels_last") == "channels_last"
    )


def _is_sum(call: GraphCall) -> bool:
    """Whether it is the layer `Add`, or the operation of that name behind `+`."""
    return is_builtin(type(call.operation)) and type(call.operation).__name__ == "Add"


def _is_max_pool(call: GraphCall) -> bool:
    return type(call.operation) in (TiledMaxPool, layers.MaxPooling2D)


def _get_pool(call: GraphCall) -> keras.Layer:
    return call.operation.layer if type(call.operation) is TiledMaxPool else call.operation


def _is_relu(operation: keras.Operation) -> bool:
    is_identity = getattr(operation, "activation", None) is keras.activations.linear
    return is_relu_or_identity(operation) and not is_identity


def _lower_call(call: GraphCall, padding: Pair, training: bool) -> _Value:
    operation = call.operation
    output_shape = call.outputs[0].shape[1:]
    pointwise = Pointwise(inputs=(), output_shape=output_shape)
    if is_depthwise_convolution(call):
        layer = operation.layer
        node = _create_window(DepthwiseConvolution, call, layer, layer.kernel_size, padding)
        kernel = tf.reshape(layer.kernel, (*node.size, output_shape[2], 1))
        return _Value(node, parameters=[kernel], layer=layer)
    if is_channel_scale(call):
        return _Value(ChannelScale(inputs=(), output_shape=output_shape))
    if type(operation) is layers.GlobalAveragePooling2D:
        return _Value(GlobalAveragePool(inputs=(), output_shape=output_shape))
    if function_name := get_activation_name(operation):
        return _Value(Activation(**vars(pointwise), function_name=function_name))
    if type(operation) is DirectConvolution:
        layer = operation.layer
        node = _create_window(Convolution, call, layer, layer.kernel_size, padding)
        return _Value(node, parameters=[tf.convert_to_tensor(layer.kernel)], layer=layer)
    if _is_max_pool(call):
        pool = _get_pool(call)
        return _Value(_create_window(MaxPool, call, pool, pool.pool_size, padding))
    if type(operation) is BiasAdd:
        bias = tf.convert_to_tensor(operation.layer.bias)
        return _Value(replace(pointwise, has_offset=True), parameters=[bias], layer=operation.layer)
    if type(operation) is FusedBatchNorm:
        return _lower_norm(operation, pointwise, training)
    return _Value(replace(pointwise, has_relu=not _is_sum(call)))


def _create_window(
    node_type: Callable[..., Window], call: GraphCall, layer: keras.Layer, size: Pair, padding: Pair
) -> Window:
    input_shape, output_shape = call.inputs[0].shape[1:], call.outputs[0].shape[1:]
    # Keras's "same" puts the greater half of the padding below and to the right.
    totals = [(output_shape[i] - 1) * layer.strides[i] + size[i] - input_shape[i] for i in (0, 1)]
    return node_type(
        inputs=(),
        output_shape=output_shape,
        size=tuple(size),
        strides=tuple(layer.strides),
        padding=tuple(padding[i] + max(totals[i], 0) // 2 for i in (0, 1)),
    )


def _lower_norm(norm: FusedBatchNorm, node: Pointwise, training: bool) -> _Value:
    layer = norm.layer
    scale, offset = (x if x is None else tf.convert_to_tensor(x) for x in (layer.gamma, layer.beta))
    if statistics := norm.get_fixed_statistics(training):
        mean, variance = statistics
        scale = tf.math.rsqrt(variance + layer.epsilon) * (1 if scale is None else scale)
        offset = (0 if offset is None else offset) - mean * scale
    else:
        node = replace(node, epsilon=layer.epsilon)
    node = replace(node, has_scale=scale is not None, has_offset=offset is not None)
    parameters = [x for x in (scale, offset) if x is not None]
    return _Value(node, parameters=parameters, layer=norm)


def _sort_values(results: Sequence[_Value]) -> list[_Value]:
    """List the nodes' values, each directly after its first source if possible, for the cache."""
    ordered: dict[_Value, None] = {}

    def visit(value: _Value) -> None:
        if value.node and value not in ordered:
            for source in reversed(value.sources):
                visit(source)
            ordered[value] = None

    for result in results:
        visit(result)
    return list(ordered)


def _fuse_values(results: Sequence[_Value]) -> None:
    """Merge each sum or activation with the node before it, and skip pixels that a pool ignores."""
    values = _sort_values(results)
    reader_counts = Counter([*results, *(source for value in values for source in value.sources)])
    for value in values:
        for source in value.sources:
            if reader_counts[source] == 1 and _fuse_pair(source, value):
                break


def _fuse_pair(source: _Value, reader: _Value) -> bool:
    first, second = source.node, reader.node
    if isinstance(first, Convolution) and isinstance(second, MaxPool):
        height, width = (min(first.output_shape[i], second.get_input_limit(i)) for i in (0, 1))
        source.node = replace(first, output_shape=(height, width, first.output_shape[2]))
        return True
    if not (type(first) is Pointwise and isinstance(second, Pointwise)):
        return False
    sources = [*source.sources, *(other for other in reader.sources if other is not source)]
    max_source_count = 1 if isinstance(second, Activation) else 2
    if first.has_relu or reader.layer or len(sources) > max_source_count:
        return False
    reader.node = replace(
        second, has_scale=first.has_scale, has_offset=first.has_offset, epsilon=first.epsilon
    )
    reader.sources, reader.parameters, reader.layer = sources, source.parameters, source.layer
    return True
