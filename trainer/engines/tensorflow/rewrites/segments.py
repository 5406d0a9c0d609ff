"""Finds the parts of a rewritten model that the CPU kernels compute in one call."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras

from trainer.compat.keras import GraphCall, list_graph_calls
from trainer.engines.tensorflow.rewrites import lowering
from trainer.engines.tensorflow.rewrites.channel_layers import is_depthwise_convolution
from trainer.engines.tensorflow.rewrites.fused_layers import DirectConvolution
from trainer.engines.tensorflow.rewrites.segment_layer import Segment, SegmentLayer, replay_calls

# A segment's inputs and outputs are copied, so it must save more than that costs.
_MIN_PRODUCTS_PER_COPIED_ELEMENT = 32
_DEPTHWISE_PRODUCT_COST = 8  # in oneDNN, relative to a product of a dense convolution


@dataclass(frozen=True)
class _ModelGraph:
    calls: list[GraphCall]  # in topological order
    readers: dict[int, list[GraphCall | None]]  # by a tensor's id. None is the model's caller.
    writers: dict[int, GraphCall]


def replace_segments(model: keras.Model) -> keras.Model:
    """Return `model` with a `SegmentLayer` for each segment that the kernels compute faster."""
    graph = _index_graph(model)
    units = list(_list_units(graph))
    if not any(isinstance(unit, Segment) for unit in units):
        return model
    tensors = {id(x): keras.Input(batch_shape=x.shape, dtype=x.dtype) for x in model.inputs}
    for unit in units:
        if isinstance(unit, Segment):
            outputs = SegmentLayer(unit)([tensors[id(x)] for x in unit.inputs])
            tensors |= zip(map(id, unit.outputs), outputs, strict=True)
        else:
            replay_calls([unit], tensors)
    inputs, outputs = keras.tree.map_structure(
        lambda x: tensors[id(x)], (model.input, model.output)
    )
    return keras.Model(inputs, outputs, name=model.name)


def _index_graph(model: keras.Model) -> _ModelGraph:
    calls = list_graph_calls(model)
    readers: dict[int, list[GraphCall | None]] = defaultdict(list)
    for call in calls:
        for tensor in call.inputs:
            readers[id(tensor)].append(call)
    for tensor in model.outputs:
        readers[id(tensor)].append(None)
    return _ModelGraph(calls, readers, {id(x): call for call in calls for x in call.outputs})


def _list_units(graph: _ModelGraph) -> Iterator[Segment | GraphCall]:
    """Yield the segments and all other calls, in topological order.

    A supported call's level is the most times that a path to it leaves the supported calls. So no
    path leaves the supported calls of one level and comes back to them.
    """
    supported: dict[int, list[GraphCall]] = defaultdict(list)
    others: dict[int, list[GraphCall]] = defaultdict(list)
    positions: dict[int, tuple[int, bool]] = {}  # by a tensor's id: its level, and if unsupported
    for call in graph.calls:
        is_supported = _is_supported(call, graph)
        sources = (positions.get(id(x), (0, False)) for x in call.inputs)
        level = max((level + (is_supported and is_other) for level, is_other in sources), default=0)
        (supported if is_supported else others)[level].append(call)
        positions |= dict.fromkeys(map(id, call.outputs), (level, not is_supported))
    for level in sorted({*supported, *others}):
        for calls in _split_components(supported[level]):
            segment = _create_segment(calls, graph)
            yield from [segment] if _is_worthwhile(segment) else calls
        yield from others[level]


def _is_supported(call: GraphCall, graph: _ModelGraph) -> bool:
    if not lowering.is_padding(call):
        return lowering.can_lower(call)
    writer = graph.writers.get(id(call.inputs[0]))
    return all(
        reader and lowering.can_absorb_padding(reader, call, writer)
        for reader in graph.readers[id(call.outputs[0])]
    )


def _split_components(calls: list[GraphCall]) -> list[list[GraphCall]]:
    """Group the calls that share tensors, and so have one batch size. They keep their order."""
    parents: dict[int, int] = {}

    def find_root(key: int) -> int:
        while (parent := parents.get(key, key)) != key:
            key = parent
        return key

    for call in calls:
        root = find_root(id(call.inputs[0]))
        parents |= {find_root(id(x)): root for x in (*call.inputs, *call.outputs)}
    components = defaultdict(list)
    for call in calls:
        components[find_root(id(call.outputs[0]))].append(call)
    return list(components.values())


def _create_segment(calls: list[GraphCall], graph: _ModelGraph) -> Segment:
    call_ids = set(map(id, calls))
    results = {id(call.outputs[0]): call.outputs[0] for call in calls}
    inputs = {id(x): x for call in calls for x in call.inputs if id(x) not in results}
    outputs = [
        tensor
        for key, tensor in results.items()
        if any(id(reader) not in call_ids for reader in graph.readers[key])
    ]
    return Segment(calls, list(inputs.values()), outputs, sum(map(_count_products, calls)))


def _count_products(call: GraphCall) -> int:
    """Count one image's multiplications in a convolution. oneDNN is as fast for a 1x1 kernel."""
    if is_depthwise_convolution(call):
        sizes = *call.operation.layer.kernel_size, *call.outputs[0].shape[1:]
        return int(_DEPTHWISE_PRODUCT_COST * math.prod(sizes))
    if type(call.operation) is not DirectConvolution:
        return 0
    kernel_shape: Any = call.operation.layer.kernel.shape
    is_pointwise = math.prod(kernel_shape[:2]) == 1
    return 0 if is_pointwise else math.prod((*kernel_shape, *call.outputs[0].shape[1:3]))


def _is_worthwhile(segment: Segment) -> bool:
    copied_count = sum(math.prod(x.shape[1:]) for x in (*segment.inputs, *segment.outputs))
    return segment.product_count >= _MIN_PRODUCTS_PER_COPIED_ELEMENT * copied_count
